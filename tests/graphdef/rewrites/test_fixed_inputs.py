import numpy as np

from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, to_tensorflow
from graphhalf.graphdef.rewrites.fixed_inputs import fix_inputs
from tests.graphs import build, noise, placeholder, run_tensorflow


def test_a_placeholder_becomes_its_value():
    graph = from_tensorflow("model", build(lambda: placeholder(8) * placeholder(name="gain")))
    assert not fix_inputs(graph, {})
    assert fix_inputs(graph, {"gain": np.array(2, "f4")})
    assert np.array_equal(run_tensorflow(to_tensorflow(graph), noise(8)), 2 * noise(8))

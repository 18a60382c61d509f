from graphhalf.onnx.opencv.repairs.concat_axis import REPAIR
from tests.onnx.repairing import (
    attributes,
    repaired,
)


def joined(axis):
    return repaired(REPAIR, "float[n,3,4]", f"y = Concat<axis={axis}>(x, x)")


def test_a_negative_axis_is_counted_from_the_start():
    assert attributes(joined(-1).graph.node[0]) == {"axis": 2}


def test_a_positive_axis_stays():
    assert joined(2) is None

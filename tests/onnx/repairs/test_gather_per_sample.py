import numpy as np

from graphhalf.onnx.opencv.repairs.gather_per_sample import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)

START = "s = Shape(x) n = Gather(s, zero) r = Range(zero, n, one) b = Unsqueeze(r, axis)"
NUMBERS = {"zero": np.int64(0), "one": np.int64(1), "axis": ints(1)}


def gathered(step):
    body = f"{START} m = Mul(b, step) i = Add(m, at) f = Reshape(x, flat) y = Gather(f, i)"
    return repaired(
        REPAIR, "float[n,2,3]", body, **NUMBERS, step=np.int64(step), at=ints(4, 0), flat=ints(-1)
    )


def test_indices_into_the_flattened_batch_become_constants():
    assert "Range" not in ops(gathered(6))


def test_pairs_of_a_sample_and_a_place_become_constants():
    body = f"{START} z = Mul(b, zero) at = Add(z, one) i = Concat<axis=1>(b, at) y = GatherND(x, i)"
    assert "Range" not in ops(repaired(REPAIR, "float[n,2,3]", body, **NUMBERS))


def test_indices_that_reach_into_other_samples_stay():
    assert gathered(5) is None

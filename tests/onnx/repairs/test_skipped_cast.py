import onnx
import pytest

from graphhalf.onnx.opencv.repairs.skipped_cast import REPAIR
from tests.onnx.repairing import (
    repaired,
)


@pytest.mark.parametrize("dtype", [onnx.TensorProto.INT64, onnx.TensorProto.BOOL])
def test_the_rounding_is_written_out(dtype):
    assert repaired(REPAIR, "float[n,3,4]", f"i = Cast<to={dtype}>(x) y = Cast<to=1>(i)")


@pytest.mark.parametrize(
    "body", ["f = Floor(x) y = Cast<to=7>(f)", "c = Cast<to=9>(x) y = Where(c, x, x)"]
)
def test_a_cast_that_can_be_skipped_stays(body):
    assert repaired(REPAIR, "float[n,3,4]", body) is None

from graphhalf.onnx.opencv.repairs.prelu_axis import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def rectified(*shape):
    return repaired(REPAIR, "float[n,4,4]", "y = PRelu(x, s)", s=noise(*shape))


def test_slopes_along_the_last_axis_are_written_out():
    assert "PRelu" not in ops(rectified(4))


def test_slopes_along_the_channels_stay():
    assert rectified(4, 1) is None

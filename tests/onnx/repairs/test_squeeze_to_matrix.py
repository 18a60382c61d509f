from graphhalf.onnx.opencv.repairs.squeeze_to_matrix import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def squeezed(*axes):
    return repaired(REPAIR, "float[n,1,1,1]", "y = Squeeze(x, axes)", axes=ints(*axes))


def test_squeezing_the_last_axes_becomes_a_flatten():
    assert ops(squeezed(2, 3)) == ["Flatten"]


def test_squeezing_the_channels_stays():
    assert squeezed(1, 2) is None

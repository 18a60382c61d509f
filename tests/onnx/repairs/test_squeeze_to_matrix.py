import numpy as np

from graphhalf.onnx.opencv.repairs.squeeze_to_matrix import REPAIR
from tests.onnx.repairing import ops, repaired


def squeezed(*axes):
    text = "(float[n,1,1,1] x) => (float[n,1] y) { y = Squeeze(x, axes) }"
    return repaired(REPAIR, text, (2, 1, 1, 1), axes=np.array(axes))


def test_squeezing_the_last_axes_becomes_a_flatten():
    assert ops(squeezed(2, 3)) == ["Flatten"]


def test_squeezing_the_channels_stays():
    assert squeezed(1, 2) is None

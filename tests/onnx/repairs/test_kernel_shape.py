import pytest

from graphhalf.onnx.opencv.repairs.kernel_shape import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    attributes,
    repaired,
)


def convolved(layer):
    return repaired(REPAIR, "float[n,2,5,5]", f"y = {layer}(x, k)", k=noise(2, 2, 3, 2))


@pytest.mark.parametrize("op", ["Conv", "ConvTranspose"])
def test_it_is_written_out(op):
    assert attributes(convolved(op).graph.node[0]) == {"kernel_shape": [3, 2]}


def test_one_that_is_there_stays():
    assert convolved("Conv<kernel_shape=[3,2]>") is None

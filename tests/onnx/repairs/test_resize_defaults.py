import pytest

from graphhalf.onnx.opencv.repairs.resize_defaults import REPAIR
from tests.onnx.repairing import (
    attributes,
    floats,
    repaired,
)


def resized(settings, producer=""):
    body = f'y = Resize{settings}(x, "", s)'
    return repaired(REPAIR, "float[n,2,h,w]", body, producer=producer, s=floats(1, 1, 2, 2))


@pytest.mark.parametrize("settings", ["", '<mode="linear">'])
def test_they_are_written_out(settings):
    assert (
        attributes(resized(settings).graph.node[0])["coordinate_transformation_mode"]
        == b"half_pixel"
    )


def test_the_default_that_opencv_assumes_for_pytorch_stays():
    assert resized('<mode="linear">', "pytorch") is None

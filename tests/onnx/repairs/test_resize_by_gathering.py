import pytest

from graphhalf.onnx.opencv.repairs.resize_by_gathering import REPAIR
from tests.onnx.repairing import (
    floats,
    ops,
    repaired,
)


def resized(settings, *scales, sizes="n,2,6,5"):
    body = f'y = Resize<{settings}>(x, "", s)'
    return repaired(REPAIR, f"float[{sizes}]", body, 18, s=floats(*scales))


@pytest.mark.parametrize(
    ("settings", "scales"),
    [
        ('mode="linear"', (1, 1, 1.7, 0.5)),
        ('mode="linear", antialias=1', (1, 1, 0.5, 0.4)),
        ('mode="cubic", cubic_coeff_a=-0.5', (1, 1, 2, 2)),
        ('nearest_mode="ceil"', (1, 1, 2, 2)),
        ('mode="nearest"', (1, 2, 1, 1)),
    ],
)
def test_what_opencv_resizes_otherwise_is_gathered(settings, scales):
    assert "Resize" not in ops(resized(settings, *scales))


def test_a_sequence_is_gathered():
    assert ops(resized('mode="nearest"', 1, 1, 3, sizes="n,2,5")) == ["Gather"]


@pytest.mark.parametrize("settings", ['mode="linear"', 'mode="nearest"'])
@pytest.mark.parametrize("sizes", ["n,2,6,5", "n,2,h,w"])
def test_the_usual_upsampling_stays(settings, sizes):
    assert resized(settings, 1, 1, 2, 3, sizes=sizes) is None

from graphhalf.onnx.opencv.repairs.tile import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def tiled(sizes, *repeats):
    return repaired(REPAIR, f"float[{sizes}]", "y = Tile(x, r)", r=ints(*repeats))


def test_inner_axes_are_joined():
    assert ops(tiled("n,3,4", 1, 2, 3)) == ["Concat", "Concat"]


def test_an_axis_of_one_is_expanded():
    assert ops(tiled("2,3,1", 1, 1, 4)) == ["Expand"]


def test_the_first_longer_axis_stays():
    assert tiled("1,3,4", 1, 2, 1) is None

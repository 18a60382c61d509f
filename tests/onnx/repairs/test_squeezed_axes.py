import pytest

from graphhalf.onnx.opencv.repairs.squeezed_axes import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def moved(sizes, body, *axes):
    return repaired(REPAIR, f"float[{sizes}]", body, axes=ints(*axes))


@pytest.mark.parametrize(
    "case",
    [
        ("n,1,3,4", "y = Squeeze(x, axes)", 1),
        ("n,2,3", "y = Unsqueeze(x, axes)", 0),
        ("2,3,4", "y = Unsqueeze(x, axes)", 4, 1),
        ("n,2,3", "y = Flatten<axis=3>(x)"),
    ],
)
def test_it_becomes_a_reshape(case):
    assert ops(moved(*case)) == ["Reshape"]


def test_several_axes_among_open_sizes_are_added_one_by_one():
    assert ops(moved("n,2,t", "y = Unsqueeze(x, axes)", -1, 1)) == ["Unsqueeze"] * 2


def test_one_axis_at_fixed_sizes_stays():
    assert moved("2,3,4", "y = Unsqueeze(x, axes)", 1) is None

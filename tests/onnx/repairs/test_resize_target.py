import pytest

from graphhalf.onnx.opencv.repairs.resize_target import REPAIR
from tests.onnx.repairing import (
    floats,
    ints,
    ops,
    repaired,
    stored,
)


def resized(sizes, *wanted):
    body = """s = Shape<end=2>(x) target = Concat<axis=0>(s, wanted)
        y = Resize<mode="linear">(x, "", "", target)"""
    return repaired(REPAIR, f"float[n,2,{sizes}]", body, wanted=ints(*wanted))


@pytest.mark.parametrize("wanted", [(12, 9), (7, 5), (13, 25)])
def test_sizes_with_an_open_batch_become_scales(wanted):
    assert ops(resized("6,9", *wanted)) == ["Resize"]


def test_scales_for_some_axes_are_given_for_all():
    body = 'y = Resize<axes=[3,2]>(x, "", s)'
    model = repaired(REPAIR, "float[n,2,4,4]", body, 18, s=floats(2, 3))
    assert [each.tolist() for each in stored(model).values()] == [[1, 1, 3, 2]]


def test_fixed_sizes_from_open_ones_stay():
    assert resized("h,w", 12, 9) is None

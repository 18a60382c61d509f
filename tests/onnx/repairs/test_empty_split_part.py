from graphhalf.onnx.opencv.repairs.empty_split_part import REPAIR
from tests.onnx.repairing import (
    ints,
    ops,
    repaired,
)


def split(*sizes):
    body = "a, b, c = Split<axis=1>(x, sizes) y = Concat<axis=1>(c, a)"
    return repaired(REPAIR, "float[n,5,4]", body, sizes=ints(*sizes))


def test_an_unread_empty_part_goes():
    assert ops(split(2, 0, 3)) == ["Slice", "Slice", "Concat"]


def test_parts_that_are_not_empty_stay():
    assert split(2, 1, 2) is None

from graphhalf.onnx.opencv.repairs.empty_concat_part import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    repaired,
)


def joined(length):
    return repaired(REPAIR, "float[2,3,4]", "y = Concat<axis=1>(x, c, x)", c=noise(2, length, 4))


def test_an_empty_part_is_left_out():
    assert list(joined(0).graph.node[0].input) == ["x", "x"]


def test_a_short_part_stays():
    assert joined(1) is None

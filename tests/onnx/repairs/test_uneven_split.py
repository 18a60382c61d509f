from graphhalf.onnx.opencv.repairs.uneven_split import REPAIR
from tests.onnx.repairing import (
    repaired,
    stored,
)


def split(size):
    return repaired(REPAIR, f"float[n,{size},2]", "a, b, y = Split<axis=1, num_outputs=3>(x)", 18)


def test_its_sizes_are_written_out():
    assert [each.tolist() for each in stored(split(8)).values()] == [[3, 3, 2]]


def test_an_even_split_stays():
    assert split(9) is None

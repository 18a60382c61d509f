from graphhalf.onnx.opencv.repairs.resize_of_one_pixel import REPAIR
from tests.onnx.repairing import (
    attributes,
    floats,
    repaired,
)


def resized(sizes):
    body = 'y = Resize<mode="linear">(x, "", s)'
    return repaired(REPAIR, f"float[n,8,{sizes}]", body, s=floats(1, 1, 5, 4))


def test_one_pixel_is_repeated():
    assert attributes(resized("1,1").graph.node[0])["mode"] == b"nearest"


def test_one_row_is_still_interpolated():
    assert resized("1,2") is None

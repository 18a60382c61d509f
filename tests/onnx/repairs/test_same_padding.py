from graphhalf.onnx.opencv.repairs.same_padding import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import attributes, repaired


def convolved(settings):
    text = f"""(float[1,2,h,w] x) => (float[1,3,?,?] y) {{
        y = Conv<kernel_shape=[2,3], auto_pad="SAME_UPPER", {settings}>(x, k) }}"""
    return repaired(REPAIR, text, (1, 2, 7, 8), k=noise(3, 2, 2, 3))


def test_the_padding_is_written_out():
    assert attributes(convolved("strides=[1,1]").graph.node[0])["pads"] == [0, 1, 1, 1]


def test_padding_that_depends_on_an_open_size_stays():
    assert convolved("strides=[2,2]") is None

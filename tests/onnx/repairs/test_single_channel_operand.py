from graphhalf.onnx.opencv.repairs.single_channel_operand import REPAIR
from tests.onnx.repairing import ops, repaired


def gated(axes):
    text = f"""(float[n,3,4,5] x) => (float[n,3,4,5] y) {{
        m = ReduceMean<axes={axes}>(x) y = Mul(x, m) }}"""
    return repaired(REPAIR, text, (2, 3, 4, 5))


def test_a_map_is_expanded():
    assert ops(gated([1])) == ["ReduceMean", "Expand", "Mul"]


def test_one_pixel_stays():
    assert gated([2, 3]) is None

from graphhalf.onnx.opencv.repairs.local_function import REPAIR
from tests.onnx.repairing import (
    ops,
    repaired,
)

FUNCTION = """FUNCTIONS <domain: "own", opset_import: ["": 17]> f (u) => (v) {
    k = Constant<value = float[2,2] {1, 2, 3, 4}>() v = MatMul(u, k) }"""


def test_each_call_is_replaced_and_the_weight_is_kept_once():
    model = repaired(REPAIR, "float[n,3,2]", f"a = own.f(x) y = own.f(a) {FUNCTION}")
    assert ops(model) == ["Constant", "MatMul", "MatMul"] and not model.functions


def test_a_function_that_nothing_calls_stays():
    assert repaired(REPAIR, "float[n,3,2]", f"y = Relu(x) {FUNCTION}") is None

import pytest

from graphhalf.onnx.opencv.repairs.recurrent_direction import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def recurrent(op, direction, result="all", inputs="", settings=""):
    count, gates = 1 + (direction == "bidirectional"), {"GRU": 3, "LSTM": 4}[op]
    weights = {
        "w": noise(count, 2 * gates, 3),
        "r": noise(count, 2 * gates, 2),
        "b": noise(count, 4 * gates),
        "h": noise(count, 2, 2),
    }
    body = f"""all, last = {op}<hidden_size=2, direction="{direction}"{settings}>(x, w, r{inputs})
        y = Abs({result})"""
    return repaired(REPAIR, "float[4,2,3]", body, **weights)


AS_PYTORCH = ", linear_before_reset=1"
WHOLE = ', b, "", h'


@pytest.mark.parametrize("direction", ["forward", "reverse", "bidirectional"])
@pytest.mark.parametrize(("result", "inputs"), [("all", ""), ("last", WHOLE)])
def test_a_gru_runs_forwards_with_all_its_inputs(direction, result, inputs):
    model = recurrent("GRU", direction, result, inputs, AS_PYTORCH)
    assert all(len(node.input) == 6 for node in model.graph.node if node.op_type == "GRU")


def test_a_reversed_lstm_runs_forwards():
    assert "Gather" in ops(recurrent("LSTM", "reverse", "last"))


def test_the_layers_that_opencv_runs_stay():
    assert recurrent("GRU", "forward", "all", WHOLE, AS_PYTORCH) is None
    assert recurrent("LSTM", "bidirectional") is None

import onnx
import pytest

from graphhalf.onnx.opencv.repairs.composite_op import REPAIR
from tests.graphs import noise
from tests.onnx.repairing import (
    ops,
    repaired,
)


def needs(op):
    return pytest.mark.skipif(not onnx.defs.has(op), reason=f"this onnx has no {op}")


@needs("RMSNormalization")
def test_a_norm_is_written_out():
    model = repaired(REPAIR, "float[n,3,4]", "y = RMSNormalization(x, s)", 23, s=noise(4))
    assert "RMSNormalization" not in ops(model)


@needs("Attention")
def test_attention_is_written_out():
    assert "Softmax" in ops(
        repaired(REPAIR, "float[n,2,3,4]", "y = Attention<is_causal=1>(x, x, x)", 23)
    )


@needs("Attention")
def test_attention_over_an_open_length_stays():
    assert repaired(REPAIR, "float[n,2,t,4]", "y = Attention(x, x, x)", 23) is None


def test_a_layer_norm_is_written_out_only_if_its_statistics_are_read():
    body = "a, mean = LayerNormalization(x, s) y = Add(a, {})"
    assert repaired(REPAIR, "float[2,3,4]", body.format("mean"), s=noise(4))
    assert repaired(REPAIR, "float[2,3,4]", body.format("x"), s=noise(4)) is None

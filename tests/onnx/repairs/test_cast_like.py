from graphhalf.onnx.opencv.repairs.cast_like import REPAIR
from tests.onnx.repairing import (
    floats,
    ops,
    repaired,
    stored,
)


def test_it_becomes_a_cast():
    model = repaired(REPAIR, "int32[n,3]", "y = CastLike(x, like)", like=floats(1))
    assert ops(model) == ["Cast"] and not stored(model)


def test_it_stays_if_the_other_type_is_unknown():
    body = "f = Cast<to=1>(x) g = com.microsoft.Gelu(f) y = CastLike(x, g)"
    assert repaired(REPAIR, "int32[n,3]", body) is None

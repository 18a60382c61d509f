"""The range in which a value stays, whatever the model's inputs are."""

import math
from contextlib import suppress

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import NOT_UNDERSTOOD, StaticValues

_SQUASHING = ("Cos", "Erf", "HardSigmoid", "Sigmoid", "Sin", "Softmax", "Softsign", "Tanh")


def bounds_of(known: StaticValues, value: ir.Value | None) -> tuple[float, float]:
    """Returns the lowest and the highest that it can be. They are infinite if that is unknown."""
    node = value.producer() if value else None
    if node is not None and node.op_type in _SQUASHING:
        return -1.0, 1.0
    ends = [-math.inf, math.inf]
    if node is not None and node.op_type == "Clip":
        for side, name in enumerate(("min", "max")):
            with suppress(*NOT_UNDERSTOOD):
                setting = node.attributes.get(name)
                ends[side] = (
                    setting.as_float() if setting else known.values(node.inputs[side + 1]).item()
                )
    return ends[0], ends[1]

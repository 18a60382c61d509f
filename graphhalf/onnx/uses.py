"""Following a constant of an ONNX model to the ops that use its values."""

from collections.abc import Iterator
from typing import NamedTuple

import onnx_ir as ir

from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.guard import (
    COMPARED,
    DIVISOR,
    LOGARITHM,
    ROOT,
    ROUNDED,
    VARIANCE,
    PrecisionRequirement,
)

KERNEL_POSITIONS = {
    **dict.fromkeys(("Conv", "ConvTranspose"), (1,)),
    **dict.fromkeys(("Einsum", "Gemm", "MatMul"), (0, 1)),
    **dict.fromkeys(("GRU", "LSTM", "RNN"), (1, 2)),
    "Gather": (0,),
}
_CARRIERS = (
    *("Expand", "Flatten", "Identity", "Reshape", "Slice"),
    *("Split", "Squeeze", "Tile", "Transpose", "Unsqueeze"),
)
_RELATIVE = {
    **dict.fromkeys([("Div", 1), ("Reciprocal", 0)], DIVISOR),
    **dict.fromkeys([("Pow", 0), ("Sqrt", 0)], ROOT),
    ("Log", 0): LOGARITHM,
    ("BatchNormalization", 4): VARIANCE,
}
_COMPARISONS = ("Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual")


class Use(NamedTuple):
    """An input of a node that a constant's values reach."""

    node: ir.Node
    position: int
    is_moved: bool
    """Whether the values were reshaped or cut on their way."""

    @property
    def is_kernel(self) -> bool:
        """True if the node takes the values as its kernel."""
        return self.position in KERNEL_POSITIONS.get(self.node.op_type, ())


def uses_of(model: ir.Model, value: ir.Value) -> list[Use]:
    """Returns every use of a value, also in functions, including ops that only pass it on."""
    uses, waiting, seen = [], [(value, False)], {value}
    for each, is_moved in waiting:  # grows as it goes
        for node, position in each.uses():
            uses.append(Use(node, position, is_moved))
            if function := model.functions.get(node.op_identifier()):
                onward = [(x, is_moved) for x in function.inputs[position : position + 1]]
            elif _carries(node, position):
                onward = [(x, is_moved or node.op_type != "Identity") for x in node.outputs]
            else:
                continue
            waiting += [pair for pair in onward if pair[0] not in seen]
            seen.update(x for x, _ in onward)
    return uses


def _carries(node: ir.Node, position: int) -> bool:
    if node.op_type == "Concat":
        return all(map(_is_constant, node.inputs))
    return position == 0 and node.op_type in _CARRIERS


def _is_constant(value: ir.Value | None) -> bool:
    while value and (node := value.producer()) and node.op_type in (*_CARRIERS, "Concat"):
        value = node.inputs[0]
    return stored_tensor(value) is not None


def requirements_of(model: ir.Model, uses: list[Use]) -> Iterator[PrecisionRequirement]:
    """Yields the precision that each sensitive use of a constant requires.

    The values are followed through lookups, and through arithmetic with a scalar.
    """
    waiting, seen = [(use, 0.0) for use in uses], set()
    for (node, position, _), offset in waiting:  # grows as it goes
        op = node.op_type
        scalars = [x for x in map(stored_tensor, node.inputs) if x and x.size == 1]
        is_rounded = op in ("Ceil", "Floor", "Mod", "Round") or (
            op == "Cast" and _makes_integers(node)
        )
        if op in _COMPARISONS or is_rounded:
            yield ROUNDED if is_rounded else COMPARED
        elif use := _RELATIVE.get((op, position)):
            usual = 1e-5 if op == "BatchNormalization" else offset
            yield PrecisionRequirement(use, node.attributes.get_float("epsilon") or usual)
        elif node not in seen and (
            (op in ("Abs", "Cast", "Gather", "Neg") and position == 0)
            or (op in ("Add", "Max", "Min", "Mul", "Sub") and scalars)
        ):
            seen.add(node)
            added = float(scalars[0].numpy().item()) if op == "Add" else 0.0
            waiting += [(each, added) for each in uses_of(model, node.outputs[0])]


def _makes_integers(cast: ir.Node) -> bool:
    return not ir.DataType(cast.attributes.get_int("to") or 1).is_floating_point()

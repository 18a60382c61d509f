"""The runs of nodes that OpenCV's importer replaces by one layer, and when that is correct.

The importer compares little more than the ops. It does not check that a value which occurs twice
in a pattern is the same value, and it takes most constants on trust.
"""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import NOT_UNDERSTOOD, StaticValues
from graphhalf.onnx.opencv.editor import source
from graphhalf.onnx.values import stored_tensor

Pattern = tuple[Any, ...] | str | float
"""An op and the patterns of its inputs, the name of any value, or a constant of one value."""
Bindings = dict[str, ir.Value]
"""The value for each name in a pattern, and the first result of each op in it."""
_COMMUTATIVE = ("Add", "Max", "Mul")
_NEGLIGIBLE = 1e-10


@dataclass(frozen=True)
class Fusion:
    """One pattern of the importer."""

    shape: tuple[Any, ...]
    """What the importer looks for. It looks at a shared node only where it first meets it."""
    exact: tuple[Any, ...] | None = None
    """What the fused layer computes, or None if it never computes quite the same."""
    holds: Callable[[StaticValues, Bindings], bool] = lambda known, found: True
    """Any further condition for that."""

    def is_correct(self, known: StaticValues, node: ir.Node) -> bool:
        """Returns True if the fused layer computes the same as the nodes that end with this one."""
        found: Bindings = {}
        if self.exact is None or not _bind(known, self.exact, node.outputs[0], found):
            return False
        inner = (value for name, value in found.items() if name[0].isupper())
        is_lost = any(x.is_graph_output() and x is not node.outputs[0] for x in inner)
        try:
            return not is_lost and self.holds(known, found)
        except NOT_UNDERSTOOD:
            return False


def looks_like(pattern: Pattern, value: ir.Value | None) -> bool:
    """Returns True if the ops that give the value are those of the pattern."""
    if not isinstance(pattern, tuple):
        return True
    op, *parts = pattern
    node = source(value, op)
    if node is None or len(node.inputs) != len(parts):
        return False
    orders = (parts, parts[::-1]) if op in _COMMUTATIVE else (parts,)
    return any(all(map(looks_like, order, node.inputs)) for order in orders)


def _bind(known: StaticValues, pattern: Pattern, value: ir.Value | None, found: Bindings) -> bool:
    if isinstance(pattern, str):
        return value is None or found.setdefault(pattern, value) is value
    if not isinstance(pattern, tuple):
        tensor = stored_tensor(value)
        is_scalar = tensor is not None and tensor.size == 1 and known.is_constant(value)
        return is_scalar and math.isclose(known.values(value).item(), pattern, rel_tol=1e-6)
    op, *parts = pattern
    node = source(value, op)
    if value is None or node is None or len(node.inputs) != len(parts):
        return False
    # The importer reads a constant from a set position, whatever the order that has matched.
    can_swap = op in _COMMUTATIVE and all(isinstance(x, tuple) or x == "x" for x in parts)
    for order in (parts, parts[::-1]) if can_swap else (parts,):
        trial = {op: value, **found}
        if all(_bind(known, a, b, trial) for a, b in zip(order, node.inputs, strict=True)):
            found.update(trial)
            return True
    return False


def _reduced_axes(known: StaticValues, value: ir.Value) -> list[int]:
    node = value.producer()
    if node is None or not node.attributes.get_int("keepdims", 1):
        raise LookupError("it drops its axes")
    return [axis % known.rank(value) for axis in known.integers(node, "axes", 1) or ()]


def _is_softmax(known: StaticValues, found: Bindings) -> bool:
    axes = [_reduced_axes(known, found[op]) for op in ("ReduceSum", "ReduceMax") if op in found]
    return len(axes[0]) == 1 and axes[0] == axes[-1]


def _is_channel_norm(known: StaticValues, found: Bindings) -> bool:
    if "least" in found and abs(known.values(found["least"]).item()) > _NEGLIGIBLE:
        return False
    return "most" not in found and _reduced_axes(known, found["ReduceL2"]) == [1]


def _is_layer_norm(known: StaticValues, found: Bindings) -> bool:
    axes, shape = _reduced_axes(known, found["ReduceMean"]), known.shape(found["x"])
    if axes[-1] != len(shape) - 1:  # the importer sees this itself, and does not fuse
        return True
    terms = (found["scale"], found["bias"])
    has_terms = all(known.is_constant(x) and known.shape(x) == shape[axes[0] :] for x in terms)
    return has_terms and stored_tensor(found["epsilon"]) is not None


_SOFTPLUS = ("Log", ("Add", 1.0, ("Exp", "x")))
_MISH = ("Mul", ("Tanh", ("Softplus", "x")), "x")
_GELU = ("Mul", ("Mul", "x", ("Add", ("Erf", ("Div", "x", math.sqrt(2))), 1.0)), 0.5)
_CUBIC = ("Add", "x", ("Mul", 0.044715, ("Mul", "x", ("Mul", "x", "x"))))
_TANH_GELU = ("Mul", 0.5, ("Mul", "x", ("Add", 1.0, ("Tanh", ("Mul", 0.7978846, _CUBIC)))))
_CENTERED = ("Sub", "x", ("ReduceMean", "x"))
_SHIFTED = ("Sub", "x", ("ReduceMax", "x"))
_L2 = ("Div", "x", ("ReduceL2", "x"))
_CLIPPED_L2 = ("Div", "x", ("Expand", ("Clip", ("ReduceL2", "x"), "least", "most"), "shape"))
_SQUARES = ("ReduceSum", ("Mul", "x", "x"))
_HEADS = ("Transpose", ("Reshape", "part", "shape"))
_SCORES = ("Softmax", ("MatMul", ("Div", _HEADS, "scale"), _HEADS))
_VALUES = (
    "Transpose",
    (
        "Reshape",
        ("Slice", ("Add", ("MatMul", ("Transpose", "x"), "w"), "b"), "i", "j", "k"),
        "shape",
    ),
)


def _layer_norm(centered: Pattern) -> tuple[Any, ...]:
    spread = ("Sqrt", ("Add", ("ReduceMean", ("Pow", centered, 2.0)), "epsilon"))
    return ("Add", ("Mul", ("Div", _CENTERED, spread), "scale"), "bias")


FUSIONS = (
    Fusion(_SOFTPLUS),
    Fusion(_MISH, _MISH),
    Fusion(_GELU, _GELU),
    Fusion(_TANH_GELU, _TANH_GELU),
    Fusion(("Mul", "alpha", ("Elu", ("Div", "x", "alpha")))),
    Fusion(_layer_norm("shared"), _layer_norm(_CENTERED), _is_layer_norm),
    Fusion(
        ("Div", ("Exp", "x"), ("ReduceSum", "shared")),
        ("Div", ("Exp", "x"), ("ReduceSum", ("Exp", "x"))),
        _is_softmax,
    ),
    Fusion(
        ("Div", ("Exp", _SHIFTED), ("ReduceSum", "shared", "axes")),
        ("Div", ("Exp", _SHIFTED), ("ReduceSum", ("Exp", _SHIFTED), "axes")),
        _is_softmax,
    ),
    Fusion(
        ("Sub", _SHIFTED, ("Log", ("ReduceSum", ("Exp", "shared"), "axes"))),
        ("Sub", _SHIFTED, ("Log", ("ReduceSum", ("Exp", _SHIFTED), "axes"))),
        _is_softmax,
    ),
    Fusion(_L2, _L2, _is_channel_norm),
    Fusion(_CLIPPED_L2, _CLIPPED_L2, _is_channel_norm),
    Fusion(("Div", "x", ("Expand", ("Clip", ("ReduceL2", "x")), ("Shape", "x")))),
    Fusion(("Div", "x", ("Add", ("Sqrt", ("ReduceSum", ("Pow", "x", "two"))), "epsilon"))),
    Fusion(("Mul", "x", ("Reciprocal", ("Sqrt", ("Max", _SQUARES, "epsilon"))))),
    Fusion(("Mul", "x", ("Div", "one", ("Sqrt", ("Clip", _SQUARES))))),
    Fusion(("Reshape", ("Transpose", ("MatMul", _SCORES, _VALUES)), "shape")),
)


def is_inside_correct_fusion(known: StaticValues, node: ir.Node) -> bool:
    """Returns True for the Tanh or the Softplus of a Mish or a Gelu that OpenCV fuses."""
    readers = [node]
    for _ in range(3):
        readers = [later for each in readers for later in each.outputs[0].consumers()]
        for last in (each for each in readers if each.graph is known.graph):
            for pattern in (_MISH, _TANH_GELU):
                found: Bindings = {}
                if (
                    _bind(known, pattern, last.outputs[0], found)
                    and node.outputs[0] in found.values()
                ):
                    return found["x"] is not node.outputs[0]
    return False

"""The uses of a Const that a small error in one value can upset."""

from collections.abc import Iterator, Sequence

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr
from graphhalf.graphdef.weights.walker import Use, Walker
from graphhalf.precision.guard import (
    COMPARED,
    DIVISOR,
    LOGARITHM,
    ROOT,
    ROUNDED,
    VARIANCE,
    PrecisionRequirement,
)
from graphhalf.support.tensorflow_types import dtype_name

_DIVISIONS = ops.op_set("Div DivNoNan RealDiv TruncateDiv Xdivy")
_RELATIVE = {
    **{(op, 1): DIVISOR for op in _DIVISIONS},
    **{(op, 0): DIVISOR for op in ("Inv", "Reciprocal")},
    **{(op, 0): ROOT for op in ("Pow", "Rsqrt", "Sqrt")},
    **dict.fromkeys([("Log", 0), ("Xlogy", 1)], LOGARITHM),
    **{(op, 4): VARIANCE for op in ops.BATCH_NORMS},
    ("BatchNormWithGlobalNormalization", 2): VARIANCE,
}
_COMPARISONS = ops.op_set("""
    ApproximateEqual Equal Greater GreaterEqual Less LessEqual LowerBound NotEqual UpperBound
""")
_ROUNDINGS = ops.op_set("Ceil Floor FloorDiv FloorMod Mod Rint Round")
_PASSING_ON = ops.op_set("Abs Cast Neg Square")
_WITH_A_SCALAR = ops.op_set("Add AddV2 Maximum Minimum Mul Sub")


def requirements_of(walker: Walker, uses: Sequence[Use]) -> Iterator[PrecisionRequirement]:
    """Yields the precision that each sensitive use of a Const requires.

    The values are followed through lookups, and through arithmetic with a scalar.
    """
    waiting, seen = list(uses), set()
    for node, position, _, scope in waiting:  # grows as it goes
        if (op := node.op) in _COMPARISONS:
            yield COMPARED
        elif op in _ROUNDINGS or (op == "Cast" and _makes_integers(node)):
            yield ROUNDED
        elif use := _RELATIVE.get((op, position)):
            source = scope.origin(node, position)
            if source is None or source.op not in ("Rsqrt", "Sqrt"):  # those were handled already
                yield PrecisionRequirement(use, _offset(scope, node, position))
        elif (
            (op in ops.LOOKUPS and position == 0)
            or (op in ("Select", "SelectV2") and position > 0)
            or op in _PASSING_ON
            or (op in _WITH_A_SCALAR and _scalar(scope, node, 1 - position) is not None)
        ) and (key := (scope.name, node.name)) not in seen:
            seen.add(key)
            waiting += walker.uses(scope, node.name)


def _makes_integers(cast: NodeDef) -> bool:
    return "float" not in dtype_name(attr(cast, "DstT", "type", 0))


def _offset(scope: Scope, node: NodeDef, position: int) -> float:
    """Returns the epsilon that is added to an operand just before the op uses it."""
    if "epsilon" in node.attr:
        return float(node.attr["epsilon"].f)
    source = scope.origin(node, position)
    if source is None or source.op not in ("Add", "AddV2"):
        return 0.0
    return _scalar(scope, source, 0) or _scalar(scope, source, 1) or 0.0


def _scalar(scope: Scope, node: NodeDef, position: int) -> float | None:
    constant = scope.constant(scope.origin(node, position)) if position >= 0 else None
    is_scalar = constant is not None and constant.count == 1 and constant.dtype == "float32"
    return float(constant.values().item()) if constant and is_scalar else None

"""Recognizing a Reshape whose target is computed from the shape of its own input."""

from collections.abc import Callable

from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.shapes.folding import ConstantEvaluator

ShapeOf = Callable[[str], tuple[int | None, ...] | None]
"""Gives the shape of a tensor, as far as it is known."""


def shape_after_batch(
    scope: Scope, evaluator: ConstantEvaluator, reshape: NodeDef
) -> list[int] | None:
    """Returns the constant sizes [a, b, ...] of a Reshape of x to [Shape(x)[0], a, b, ...]."""
    pack = scope.origin(reshape, 1)
    if reshape.op != "Reshape" or pack is None or pack.op != "Pack":
        return None
    if sliced_shape(scope, evaluator, pack, 0, reshape) != (0, 1):
        return None
    sizes = [evaluator.value(reference) for reference in data_inputs(pack)[1:]]
    known = [int(size.item()) for size in sizes if size is not None and size.size == 1]
    return known if len(known) == len(sizes) else None


def sliced_shape(
    scope: Scope, evaluator: ConstantEvaluator, node: NodeDef, position: int, reshape: NodeDef
) -> tuple[int, int | None] | None:
    """Returns start and stop, if that input of `node` slices the shape of `reshape`'s input."""
    piece = scope.origin(node, position)
    if piece is None or piece.op != "StridedSlice" or len(data_inputs(piece)) != 4:
        return None
    shape = scope.origin(piece, 0)
    if shape is None or shape.op != "Shape" or not same_input(scope, shape, reshape):
        return None
    bounds = [evaluator.value(reference) for reference in piece.input[1:4]]
    numbers = [int(bound.item()) for bound in bounds if bound is not None and bound.size == 1]
    if len(numbers) != 3 or numbers[2] != 1:
        return None
    start = 0 if attr(piece, "begin_mask", "i") else numbers[0]
    return start, None if attr(piece, "end_mask", "i") else numbers[1]


def same_input(scope: Scope, first: NodeDef, second: NodeDef) -> bool:
    """Returns whether two nodes have the same tensor as their first input."""
    sources = scope.source(first, 0), scope.source(second, 0)
    return sources[0] is not None and sources[0] == sources[1]

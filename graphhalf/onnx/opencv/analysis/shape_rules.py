"""The output shapes that ONNX's own inference loses at open sizes, or gets wrong."""

from collections.abc import Callable, Mapping, Sequence
from itertools import zip_longest
from typing import Protocol

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import python_slice
from graphhalf.onnx.opencv.analysis.sizes import Entry, Shape, product, quotient
from graphhalf.onnx.opencv.analysis.windows import POOLINGS, windows_of
from graphhalf.precision.floats import Array

END_OF_AXIS = 2**31 - 1
"""Exporters write this or a larger number for a Slice that runs to the end."""


class Operands(Protocol):
    """What a rule may ask about a node's inputs. A method raises LookupError if it cannot say."""

    def shape(self, value: ir.Value | None) -> Shape:
        """Returns the sizes of a value."""

    def values(self, value: ir.Value | None) -> Array:
        """Returns the array that a constant holds."""

    def entries(self, value: ir.Value | None) -> list[Entry]:
        """Returns the entries of a vector that is computed from sizes."""

    def integers(self, node: ir.Node, name: str, position: int) -> list[int] | None:
        """Returns a setting that is an attribute in some opsets, and an input in others."""


def input_at(node: ir.Node, position: int) -> ir.Value | None:
    """Returns the node's input, or None if it is left out."""
    return node.inputs[position] if position < len(node.inputs) else None


def resize_targets(known: Operands, node: ir.Node) -> tuple[list[float] | None, list[Entry]]:
    """Returns a Resize's or an Upsample's scale for every axis, if it has scales, and its sizes."""
    shape = known.shape(node.inputs[0])
    axes = node.attributes.get_ints("axes") or range(len(shape))
    given = input_at(node, 1 if len(node.inputs) == 2 else 2)
    if "scales" in node.attributes:
        factors = [*node.attributes["scales"].as_floats()]
    else:
        factors = known.values(given).tolist() if given else []
    sizes: list[Entry] = [*shape]
    if not factors:
        if node.attributes.get_string("keep_aspect_ratio_policy", "stretch") != "stretch":
            raise LookupError("its sizes are only limits")
        for axis, size in zip(axes, known.entries(node.inputs[3]), strict=True):
            sizes[axis] = size
        return None, sizes
    scales = [1.0] * len(shape)
    for axis, scale in zip(axes, factors, strict=True):
        scales[axis], size = scale, shape[axis]
        if isinstance(size, int):  # in float32, as ONNX Runtime computes it
            sizes[axis] = int(np.float32(size) * np.float32(scale))
        else:
            sizes[axis] = product([size, int(scale)]) if scale.is_integer() else None
    return scales, sizes


def _reshape(known: Operands, node: ir.Node) -> Sequence[Entry]:
    target = known.entries(node.inputs[1])
    try:
        shape = known.shape(node.inputs[0])
    except LookupError:
        return [None if size in (0, -1) else size for size in target]
    if not node.attributes.get_int("allowzero"):
        target = [shape[n] if size == 0 else size for n, size in enumerate(target)]
    unknown = [n for n, size in enumerate(target) if size in (None, -1)]
    rest = product(size for n, size in enumerate(target) if n not in unknown)
    for n in unknown:
        target[n] = quotient(product(shape), rest) if len(unknown) == 1 else None
    return target


def _expand(known: Operands, node: ir.Node) -> Sequence[Entry]:
    shape, target = known.shape(node.inputs[0]), known.entries(node.inputs[1])
    pairs = zip_longest(shape[::-1], target[::-1], fillvalue=1)
    return [_broadcast(own, wanted) for own, wanted in pairs][::-1]


def _broadcast(a: Entry, b: Entry) -> Entry:
    if a == 1 or a == b:
        return b
    if b == 1 or isinstance(a, int):
        return a
    return b if isinstance(b, int) else None


def _flatten(known: Operands, node: ir.Node) -> Sequence[Entry]:
    shape, axis = known.shape(node.inputs[0]), node.attributes.get_int("axis", 1)
    return product(shape[:axis]), product(shape[axis:])


def _tile(known: Operands, node: ir.Node) -> Sequence[Entry]:
    pairs = zip(known.shape(node.inputs[0]), known.entries(node.inputs[1]), strict=True)
    return [product(pair) for pair in pairs]


def _range(known: Operands, node: ir.Node) -> Sequence[Entry]:
    (start,), (limit,), (step,) = map(known.entries, node.inputs)
    if (start, step) != (0, 1) or isinstance(limit, int | None):
        raise LookupError("it does not count up to an open size")
    return [limit]


def _slice(known: Operands, node: ir.Node) -> Sequence[Entry]:
    starts: Sequence[Entry] = node.attributes.get_ints("starts") or known.entries(node.inputs[1])
    stops: Sequence[Entry] = node.attributes.get_ints("ends") or known.entries(node.inputs[2])
    axes = known.integers(node, "axes", 3) or range(len(starts))
    steps = known.integers(node, "steps", 4) or [1] * len(starts)
    shape: list[Entry] = [*known.shape(node.inputs[0])]
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        size = shape[axis]
        if isinstance(size, int) and isinstance(start, int) and isinstance(stop, int):
            shape[axis] = len(range(size)[python_slice(start, stop, step, size)])
        else:
            reaches_end = stop == size or (isinstance(stop, int) and stop >= END_OF_AXIS)
            shape[axis] = size if (start, step) == (0, 1) and reaches_end else None
    return shape


def _slide(known: Operands, node: ir.Node) -> Sequence[Entry]:
    batch, channels, *spatial = known.shape(node.inputs[0])
    if node.op_type == "Conv":
        channels = known.shape(node.inputs[1])[0]
    rounds_up = bool(node.attributes.get_int("ceil_mode"))
    pairs = zip(spatial, windows_of(node, tuple(spatial)), strict=True)
    return (
        batch,
        channels,
        *(size if x.keeps_size else x.output_size(rounds_up) for size, x in pairs),
    )


SHAPE_RULES: Mapping[str, Callable[[Operands, ir.Node], Sequence[Entry]]] = {
    **dict.fromkeys(("Conv", *POOLINGS), _slide),
    **dict.fromkeys(("Resize", "Upsample"), lambda known, node: resize_targets(known, node)[1]),
    "ConstantOfShape": lambda known, node: known.entries(node.inputs[0]),
    "Expand": _expand,
    "Flatten": _flatten,
    "Range": _range,
    "Reshape": _reshape,
    "Slice": _slice,
    "Tile": _tile,
}

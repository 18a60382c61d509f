"""The shape of each op's output. A rule may raise on operands that are unfit or unknown."""

import math
from collections.abc import Callable
from itertools import zip_longest
from typing import Any, NamedTuple

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import attr, has_flag, int_list
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.shapes.sizes import Shape, Size, broadcast, derived, is_fixed


class Static(NamedTuple):
    """What is known of a tensor before the graph runs."""

    shape: Any = None
    value: Any = None
    """The value of a small integer tensor, as an array whose elements may be variable sizes."""
    is_constant: bool = False
    stored: Constant | None = None
    """The Const, if the tensor is one, as it was when this was inferred."""


def axes_of(axes: Static, rank: int) -> list[int]:
    """Returns the axes that a tensor lists, sorted and counted from the front."""
    return sorted(int(axis) % rank for axis in axes.value.flat)


def slice_bounds(node: NodeDef, x: Static, *bounds: Static) -> list[slice]:
    """Returns one slice for each axis, for a StridedSlice that keeps the rank."""
    if any(attr(node, f"{mask}_mask", "i") for mask in ("new_axis", "shrink_axis")):
        raise ValueError("it changes the rank")
    slices = []
    for axis, (begin, end, step) in enumerate(
        zip(*(b.value.tolist() for b in bounds), strict=True)
    ):
        is_set = {mask: attr(node, f"{mask}_mask", "i", 0) >> axis & 1 for mask in _MASKS}
        if is_set["ellipsis"]:
            slices += [slice(None, None, 1)] * (len(x.shape) - bounds[0].value.size + 1)
        else:
            slices.append(
                slice(None if is_set["begin"] else begin, None if is_set["end"] else end, step)
            )
    return slices + [slice(None, None, 1)] * (len(x.shape) - len(slices))


_MASKS = ("begin", "end", "ellipsis")


def _broadcast(node: NodeDef, *operands: Static) -> Shape:
    columns = zip_longest(*(reversed(x.shape) for x in operands), fillvalue=1)
    return tuple(map(broadcast, columns))[::-1]


def _windowed(node: NodeDef, x: Static, window: list[int], channels: Size) -> Shape:
    first = 2 if ops.is_channels_first(node) else 1
    strides, dilations = int_list(node, "strides"), int_list(node, "dilations")
    pads, sizes = int_list(node, "explicit_paddings"), []
    for axis, length in enumerate(window, first):
        size, stride = x.shape[axis], strides[axis]
        if attr(node, "padding", "s") != b"SAME":
            reach = (length - 1) * (dilations[axis] if dilations else 1)
            size += sum(pads[2 * axis : 2 * axis + 2]) - reach
        is_exact = size // stride * stride == size
        sizes.append((size if is_exact else size + (stride - 1)) // stride)
    return (x.shape[0], channels, *sizes) if first == 2 else (x.shape[0], *sizes, channels)


def _convolution(node: NodeDef, x: Static, kernel: Static) -> Shape:
    *window, inputs, outputs = kernel.shape
    channels = outputs * inputs if "Depthwise" in node.op else outputs
    return _windowed(node, x, window, channels)


def _pooling(node: NodeDef, x: Static) -> Shape:
    sizes, is_first = int_list(node, "ksize"), ops.is_channels_first(node)
    axis = 1 if is_first else -1
    channels = x.shape[axis] // sizes[axis]  # windows across channels cannot overlap
    return _windowed(node, x, sizes[2:] if is_first else sizes[1:-1], channels)


def _product(node: NodeDef, left: Static, right: Static) -> Shape:
    if attr(node, "kernel_comes_first", "b"):  # how a text graph says `transpose_b`
        return (right.shape[0], left.shape[0])
    rows = left.shape[-1 if has_flag(node, "transpose_a", "adj_x") else -2]
    columns = right.shape[-2 if has_flag(node, "transpose_b", "adj_y") else -1]
    if len(left.shape) == len(right.shape) == 2:
        return (rows, columns)
    return (*_broadcast(node, Static(left.shape[:-2]), Static(right.shape[:-2])), rows, columns)


def _einsum(node: NodeDef, *operands: Static) -> Shape:
    terms, result = attr(node, "equation", "s").decode().split("->")
    if "." in terms:
        raise ValueError("an ellipsis is not followed")
    pairs = zip(terms.split(","), operands, strict=True)
    sizes = {letter: n for term, x in pairs for letter, n in zip(term, x.shape, strict=True)}
    return tuple(sizes[letter] for letter in result)


def _reshape(node: NodeDef, x: Static, target: Static) -> Shape:
    if 0 in x.shape and 0 in target.value.tolist():
        raise ValueError("a zero may mean either of two things")
    # In a text graph, a zero stands for the input's size.
    sizes = [size or x.shape[axis] for axis, size in enumerate(target.value.tolist())]
    rest = math.prod(size for size in sizes if size != -1)
    return tuple(math.prod(x.shape) // rest if size == -1 else size for size in sizes)


def _squeeze(node: NodeDef, x: Static) -> Shape:
    axes = [axis % len(x.shape) for axis in int_list(node, "squeeze_dims")]
    if not axes and not is_fixed(*x.shape):
        raise ValueError("the rank depends on whether an open size is 1")
    if axes:
        return tuple(n for axis, n in enumerate(x.shape) if axis not in axes)
    return tuple(n for n in x.shape if n != 1)


def _expand(node: NodeDef, x: Static, axis: Static) -> Shape:
    (at,) = axes_of(axis, len(x.shape) + 1)
    return (*x.shape[:at], 1, *x.shape[at:])


def _reduce(node: NodeDef, x: Static, axes: Static) -> Shape:
    gone, keeps = axes_of(axes, len(x.shape)), attr(node, "keep_dims", "b")
    return tuple(1 if a in gone else n for a, n in enumerate(x.shape) if keeps or a not in gone)


def _along(x: Static, axis: Static, size: Callable[[int], Size]) -> Shape:
    (at,) = axes_of(axis, len(x.shape))
    return (*x.shape[:at], size(at), *x.shape[at + 1 :])


def _concat(node: NodeDef, *operands: Static) -> Shape:
    *parts, axis = operands
    return _along(parts[0], axis, lambda at: sum(part.shape[at] for part in parts))


def _strided_slice(node: NodeDef, x: Static, *bounds: Static) -> Shape:
    def length(size: Size, part: slice) -> Size:
        if isinstance(size, int):
            return len(range(size)[part])
        start = part.start or 0
        if part.step != 1 or start < 0 or not is_fixed(part.stop):
            raise ValueError("not followed")
        if start == 0 and part.stop is None:
            return size
        return derived("slice", size, start, part.stop)  # the axis may end before either bound

    dropped, whole = attr(node, "shrink_axis_mask", "i", 0), NodeDef(attr=node.attr)
    whole.attr["shrink_axis_mask"].i = 0
    pairs = enumerate(zip(x.shape, slice_bounds(whole, x, *bounds), strict=True))
    if dropped and attr(node, "ellipsis_mask", "i"):
        raise ValueError("not followed")
    return tuple(length(*pair) for axis, pair in pairs if not dropped >> axis & 1)


def _gather(node: NodeDef, x: Static, indices: Static, axis: Static) -> Shape:
    (at,), batch_axes = axes_of(axis, len(x.shape)), attr(node, "batch_dims", "i", 0)
    return (*x.shape[:at], *indices.shape[batch_axes:], *x.shape[at + 1 :])


def _slice(node: NodeDef, x: Static, begins: Static, sizes: Static) -> Shape:
    triples = zip(x.shape, begins.value.tolist(), sizes.value.tolist(), strict=True)
    return tuple(whole - begin if size == -1 else size for whole, begin, size in triples)


def _padded(shape: Shape, pads: Static, sign: int = 1) -> Shape:
    return tuple(n + sign * sum(pair) for n, pair in zip(shape, pads.value.tolist(), strict=True))


def _space_to_batch(node: NodeDef, x: Static, block: Static, pads: Static) -> Shape:
    steps = block.value.tolist()
    sizes = zip(_padded(x.shape[1 : 1 + len(steps)], pads), steps, strict=True)
    return (x.shape[0] * math.prod(steps), *(n // k for n, k in sizes), *x.shape[1 + len(steps) :])


def _batch_to_space(node: NodeDef, x: Static, block: Static, crops: Static) -> Shape:
    steps = block.value.tolist()
    sizes = _padded(tuple(n * k for n, k in zip(x.shape[1:], steps, strict=False)), crops, -1)
    return (x.shape[0] // math.prod(steps), *sizes, *x.shape[1 + len(steps) :])


def _resize(node: NodeDef, x: Static, *sizes: Static) -> Shape:
    """Returns the shape after a resize. In a text graph, two factors can stand for the size."""
    wanted = [n for size in sizes for n in size.value.reshape(-1).tolist()]
    if len(sizes) == 2:
        wanted = [x.shape[1] * wanted[0], x.shape[2] * wanted[1]]
    return (x.shape[0], *wanted, x.shape[3])


def _transposed_convolution(node: NodeDef, sizes: Static, kernel: Static, x: Static) -> Shape:
    """Returns the output shape. In a text graph, `sizes` gives only the remainder of a stride."""
    shape, is_first = sizes.value.tolist(), ops.is_channels_first(node)
    if len(shape) != len(x.shape):
        raise ValueError("only the rows and columns are given")
    if shape[0] != -1:
        return tuple(shape)
    for axis, length in enumerate(kernel.shape[:2], 2 if is_first else 1):
        stride = int_list(node, "strides")[axis]
        reach = 1 if attr(node, "padding", "s") == b"SAME" else length
        shape[axis] = x.shape[axis] * stride + (reach + (shape[axis] - reach) % stride - stride)
    return (x.shape[0], *shape[1:])


RULES: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(ops.KEEP_THE_SHAPE, lambda node, x, *rest: x.shape),
    **dict.fromkeys(ops.BINARY, lambda node, a, b: _broadcast(node, a, b)),
    "BiasAdd": lambda node, x, bias: x.shape,
    **dict.fromkeys(("AddN", "Eltwise", "SelectV2"), _broadcast),
    "Select": lambda node, condition, x, y: x.shape,
    **dict.fromkeys(("Conv2D", "Conv3D", "DepthwiseConv2dNative"), _convolution),
    **dict.fromkeys(("AvgPool", "AvgPool3D", "MaxPool", "MaxPool3D"), _pooling),
    **dict.fromkeys(ops.MATRIX_PRODUCTS, _product),
    **dict.fromkeys(("Max", "Mean", "Min", "Prod", "Sum"), _reduce),
    **dict.fromkeys(
        ("Pad", "PadV2", "MirrorPad"), lambda node, x, pads, *_: _padded(x.shape, pads)
    ),
    **dict.fromkeys(ops.RESIZES, _resize),
    **dict.fromkeys(("Fill", "RandomUniform"), lambda node, sizes, *_: tuple(sizes.value.tolist())),
    "BatchToSpaceND": _batch_to_space,
    "ConcatV2": _concat,
    "Conv2DBackpropInput": _transposed_convolution,
    "Einsum": _einsum,
    "ExpandDims": _expand,
    "Flatten": lambda node, x: (x.shape[0], math.prod(x.shape[1:])),
    "GatherV2": _gather,
    "Reshape": _reshape,
    "Slice": _slice,
    "SpaceToBatchND": _space_to_batch,
    "Split": lambda node, axis, x: _along(
        x, axis, lambda at: x.shape[at] // attr(node, "num_split", "i")
    ),
    "Squeeze": _squeeze,
    "StridedSlice": _strided_slice,
    "Tile": lambda node, x, times: tuple(
        n * k for n, k in zip(x.shape, times.value.tolist(), strict=True)
    ),
    "Transpose": lambda node, x, order: tuple(x.shape[axis] for axis in order.value.tolist()),
}

"""The variants of layers that compute: convolutions, products, poolings and activations."""

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.schema import DT_BOOL
from graphhalf.graphdef.ir.scopes import attr, int_list
from graphhalf.graphdef.opencv.net import Layer, Layout
from graphhalf.graphdef.opencv.variants.operands import (
    along,
    floats,
    integers,
    is_short,
    merged_readers,
    on_planes,
    shape_of,
)
from graphhalf.graphdef.shapes.sizes import is_fixed


def placeholder(layer: Layer) -> str:
    """Names the variant of an input."""
    if layer.rank == 0 or attr(layer.node, "dtype", "type") == DT_BOOL:
        return "a scalar input" if layer.readers else "an input that nothing reads"
    return f"an input that is {layer.kind}"


def activation(layer: Layer, x: Layer) -> str:
    """Names the variant of an activation function."""
    return layer.op if x.rank in (2, 3, 4) and not x.stored else f"{layer.op} on {x.kind}"


def clip(layer: Layer, x: Layer, low: Layer, high: Layer) -> str:
    """Names the variant of a ClipByValue."""
    is_scalar = all(set(shape_of(floats(bound))) <= {1} for bound in (low, high))
    return activation(layer, x) + ("" if is_scalar else " with several bounds")


def convolution(layer: Layer, x: Layer, kernel: Layer) -> str:
    """Names the variant of a Conv2D or a depthwise convolution."""
    node, shape = layer.node, shape_of(floats(kernel))
    variant = layer.op + on_planes(layer, x) + merged_readers(layer, "BiasAdd")
    channels = shape_of(x)[1 if ops.is_channels_first(node) else -1]
    if layer.op == "Conv2D" and is_fixed(channels) and channels != shape[2]:  # type: ignore[arg-type]
        variant += " in groups"
    if set(int_list(node, "dilations")) - {1}:
        variant += " with dilations"
    if attr(node, "padding", "s") not in (b"SAME", b"VALID"):
        variant += " with explicit padding"
    if {reader.op for reader in kernel.readers} != {layer.op}:
        variant += " whose kernel another op reads"
    if layer.assumed is Layout.UNKNOWN:
        layer.assumed = Layout.NHWC
    return variant


def transposed_convolution(layer: Layer, sizes: Layer, kernel: Layer, x: Layer) -> str:
    """Names the variant of a Conv2DBackpropInput."""
    node, (*window, _, _) = layer.node, floats(kernel).shape or ()
    layer.is_transposed = x.is_transposed
    variant = layer.op + on_planes(layer, x) + merged_readers(layer, "BiasAdd")
    if set(int_list(node, "dilations")) - {1} or ops.is_channels_first(node):
        return f"{variant} with dilations, or in NCHW"
    padding = attr(node, "padding", "s").decode()
    for length, stride, size in zip(
        window, int_list(node, "strides")[1:3], integers(sizes)[1:3], strict=True
    ):
        if not isinstance(length, int) or length < stride:
            return f"{variant} with {padding} padding and gaps between its windows"
        if (size - (0 if padding == "SAME" else length)) % stride:
            return f"{variant} with output padding"
    return f"{variant} with {padding} padding"


def pooling(layer: Layer, x: Layer) -> str:
    """Names the variant of an AvgPool or a MaxPool."""
    sizes, strides = int_list(layer.node, "ksize"), int_list(layer.node, "strides")
    channels = 1 if ops.is_channels_first(layer.node) else 3
    if {sizes[0], sizes[channels], strides[0], strides[channels]} != {1}:
        return f"{layer.op} across channels"
    return (
        f"{layer.op}{on_planes(layer, x)} with {attr(layer.node, 'padding', 's').decode()} padding"
    )


def batch_norm(layer: Layer, x: Layer, *vectors: Layer) -> str:
    """Names the variant of a fused batch norm."""
    if attr(layer.node, "is_training", "b") or "epsilon" not in layer.node.attr:
        return f"{layer.op} in training mode"
    for vector, default in zip(vectors, (1, 0, None, None), strict=True):
        stored = floats(vector).stored
        if stored and default is not None and stored.is_list:  # OpenCV ignores such a Const
            if not (stored.values() == default).all():
                return f"{layer.op} with a Const that does not store all its values"
        elif is_short(vector):
            return f"{layer.op} with a Const that does not store all its values"
    return "a batch norm" + ("" if x.rank == 2 else on_planes(layer, x))


def matrix_product(layer: Layer, x: Layer, kernel: Layer) -> str:
    """Names the variant of a MatMul."""
    layer.assumed = Layout.PLANAR
    if attr(layer.node, "kernel_comes_first", "b"):
        return "MatMul with a transposed kernel first" + merged_readers(layer, "Add", "BiasAdd")
    if x.stored or not kernel.stored:
        return "MatMul of two tensors" if not x.stored else "MatMul whose kernel comes first"
    flags = [flag for flag in ("transpose_a", "transpose_b") if attr(layer.node, flag, "b")]
    is_shared = {reader.op for reader in floats(kernel).readers} != {"MatMul"}
    variant = (
        "MatMul"
        + "".join(f" with {flag}" for flag in flags)
        + merged_readers(layer, "Add", "BiasAdd")
    )
    return variant + (" whose kernel another op reads" if is_shared else "")


def resize(layer: Layer, x: Layer, *sizes: Layer) -> str:
    """Names the variant of a bilinear or a nearest-neighbour resize."""
    wanted = [size for each in sizes for size in integers(each)]
    mode = next(
        (f" with {m}" for m in ("align_corners", "half_pixel_centers") if attr(layer.node, m, "b")),
        "",
    )
    if len(sizes) == 2:
        return f"{layer.op}{on_planes(layer, x)}{mode} by factors"
    pairs = zip(shape_of(x)[1:3], wanted, strict=True)
    is_whole = all(isinstance(before, int) and after % before == 0 for before, after in pairs)
    is_ragged = layer.op == "ResizeNearestNeighbor" and not is_whole
    return f"{layer.op}{on_planes(layer, x)}{mode}" + (" by a fraction" if is_ragged else "")


def reduce(layer: Layer, x: Layer, axes: Layer) -> str:
    """Names the variant of a Max, a Mean or a Sum."""
    listed, keeps = integers(axes), attr(layer.node, "keep_dims", "b")
    if listed == [1, 2] and not keeps:
        layer.assumed = Layout.PLANAR
    return f"{layer.op} of {x.kind} over {tuple(listed)}" + (", keeping the axes" if keeps else "")


def softmax(layer: Layer, x: Layer) -> str:
    """Names the variant of a Softmax."""
    axis = attr(layer.node, "axis", "i")
    if x.is_transposed and axis is None and shape_of(x)[1:3] == (1, 1):
        return "Softmax of one pixel"
    return f"Softmax of {x.kind}" + ("" if axis is None else f" with axis {axis}")


def normalize(layer: Layer, x: Layer, axes: Layer) -> str:
    """Names the variant of an L2Normalize."""
    is_last = [axis % x.rank for axis in integers(axes)] == [x.rank - 1]
    return along(layer, x, 1) + ("" if is_last else " along other axes")


def detection(layer: Layer, *operands: Layer) -> str:
    """Names the variant of a PriorBox or a DetectionOutput."""
    layer.assumed = Layout.UNKNOWN
    return layer.op

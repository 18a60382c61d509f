"""Describing a layer's operands and readers, for the names of variants."""

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.opencv.net import Layer, Layout

LOST, MERGED_PAD = " whose layout OpenCV has lost", " that OpenCV merges wrongly"
UNSETTLED_INPUT = "an input that OpenCV takes for NCHW, before a product"
CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
ONE_VALUE, PER_CHANNEL = "one value", "a value for each channel"


def is_short(source: Layer) -> bool:
    """Returns whether a layer is anything but a numeric Const that stores each of its values."""
    stored = source.stored
    return stored is None or not stored.is_numeric or stored.stored_count != stored.count


def integers(source: Layer, *, as_list: bool = False) -> list[int]:
    """Returns the values of an int32 Const, or raises ValueError.

    `as_list` is for an axis, which OpenCV reads only from a Const's list of values.
    """
    stored = source.stored
    if stored is None or stored.dtype != "int32" or (as_list and not stored.is_list):
        raise ValueError("not a Const that OpenCV reads")
    return [int(value) for value in stored.values().flat]


def floats(source: Layer) -> Layer:
    """Returns the layer if it is a stored weight that OpenCV reads, or raises ValueError."""
    if source.stored is None or source.stored.dtype not in ("float32", "float16", "quint8"):
        raise ValueError("not a Const that OpenCV reads")
    return source


def shape_of(layer: Layer) -> tuple[object, ...]:
    """Returns a layer's shape, or an empty one if that is unknown."""
    return layer.shape or ()


def on_planes(layer: Layer, x: Layer) -> str:
    """Returns a suffix, unless `x` is an image whose channels are where OpenCV expects them."""
    is_right = x.rank == 4 and not x.stored and x.is_transposed != ops.is_channels_first(layer.node)
    return "" if is_right else f" on {x.kind}"


def _axes_are_translated(layer: Layer, x: Layer) -> bool:
    return x.is_transposed == (layer.assumed is Layout.NHWC)


def merged_readers(layer: Layer, *reader_ops: str) -> str:
    """Returns a suffix if OpenCV would wrongly merge a reader into the layer as its bias.

    OpenCV merges any of `reader_ops`, whatever it adds and whatever else reads the layer.
    """
    merged = [reader for reader in layer.readers if reader.op in reader_ops]
    is_bias = merged and len(layer.readers) == 1 and constant_kind(merged[0]) == PER_CHANNEL
    return "" if is_bias or not merged else " before an addition that is not its bias"


def constant_kind(layer: Layer) -> str:
    """Returns words for the constant operand of an elementwise op, such as "one value"."""
    constants = [shape_of(floats(x)) for x in layer.inputs if x.stored]
    data = [x for x in layer.inputs if not x.stored]
    if len(constants) != 1 or len(data) != 1 or data[0].shape != layer.shape:
        return "a constant that changes the shape"
    is_first = ops.is_channels_first(layer.node)
    if constants[0] == (shape_of(layer)[1 if is_first else -1],):
        return PER_CHANNEL
    is_row = constants[0][-1:] == shape_of(layer)[-1:] and set(constants[0][:-1]) == {1}
    if set(constants[0]) <= {1}:
        return ONE_VALUE
    return "a row of values" if is_row else "a constant of several axes"


def along(layer: Layer, x: Layer, axis: int) -> str:
    """Names the variant of an op that works along one axis of `x`."""
    layer.is_transposed = x.is_transposed
    if not _axes_are_translated(layer, x):
        return f"{layer.op} of {x.kind}{LOST}"
    return f"{layer.op} of {x.kind}" + ("" if axis % x.rank else " along the batch")

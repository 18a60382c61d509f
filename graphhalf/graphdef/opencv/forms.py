"""Naming the form of each layer: all that decides whether OpenCV computes it rightly.

A function here also says how OpenCV then holds the result. A name that `table.py` lacks is unknown,
so each odd case only has to change the name.
"""

from collections.abc import Callable

from graphhalf.graphdef import ops
from graphhalf.graphdef.opencv.net import Layer, Layout
from graphhalf.graphdef.schema import DT_BOOL
from graphhalf.graphdef.scopes import attr, int_list
from graphhalf.graphdef.sizes import BATCH, is_fixed

LOST, MERGED_PAD = " whose layout OpenCV has lost", " that OpenCV merges wrongly"
UNSETTLED_INPUT = "an input that OpenCV takes for NCHW, before a product"
_CONVOLUTIONS = ("Conv2D", "DepthwiseConv2dNative")
_ONE_VALUE, _PER_CHANNEL = "one value", "a value for each channel"


def form_of(layer: Layer) -> str:
    data = [source for source in layer.inputs if not source.stored]
    if data:
        layer.is_transposed = data[0].is_transposed and layer.rank == 4
    if layer.op not in _FORMS:
        return layer.op
    if any(source.op == "NoOp" for source in data):
        return f"{layer.op} with a control input"
    if layer.op not in _WITHOUT_SHAPES and any(x.shape is None for x in (layer, *layer.inputs)):
        return f"{layer.op} on a tensor of unknown shape"
    if layer.op not in ops.BATCH_NORMS and any(_is_short(x) for x in layer.inputs if x.stored):
        return f"{layer.op} with a Const that does not spell out its values"
    try:
        return _FORMS[layer.op](layer, *layer.inputs)
    except (TypeError, ValueError, IndexError):
        return f"{layer.op} with inputs of an unusual kind"


def _is_short(source: Layer) -> bool:
    stored = source.stored
    return stored is None or not stored.is_numeric or stored.stored_count != stored.count


def _integers(source: Layer, *, as_list: bool = False) -> list[int]:
    """OpenCV reads an axis only from a Const's list of values."""
    stored = source.stored
    if stored is None or stored.dtype != "int32" or (as_list and not stored.is_list):
        raise ValueError("not a Const that OpenCV reads")
    return [int(value) for value in stored.values().flat]


def _floats(source: Layer) -> Layer:
    if source.stored is None or source.stored.dtype not in ("float32", "float16", "quint8"):
        raise ValueError("not a Const that OpenCV reads")
    return source


def _shape(layer: Layer) -> tuple[object, ...]:
    return layer.shape or ()


def _on_planes(layer: Layer, x: Layer) -> str:
    """Nothing to add, if the channels that the op means are those that OpenCV has first."""
    is_right = x.rank == 4 and not x.stored and x.is_transposed != ops.is_channels_first(layer.node)
    return "" if is_right else f" on {x.kind}"


def _axes_are_translated(layer: Layer, x: Layer) -> bool:
    return x.is_transposed == (layer.assumed is Layout.NHWC)


def _only(layer: Layer, *reader_ops: str) -> str:
    """OpenCV merges such a reader into the layer, whatever else reads that or is added there."""
    merged = [reader for reader in layer.readers if reader.op in reader_ops]
    is_bias = merged and len(layer.readers) == 1 and _constant_kind(merged[0]) == _PER_CHANNEL
    return "" if is_bias or not merged else " before an addition that is not its bias"


def _constant_kind(layer: Layer) -> str:
    constants = [_shape(_floats(x)) for x in layer.inputs if x.stored]
    data = [x for x in layer.inputs if not x.stored]
    if len(constants) != 1 or len(data) != 1 or data[0].shape != layer.shape:
        return "a constant that changes the shape"
    is_first = ops.is_channels_first(layer.node)
    if constants[0] == (_shape(layer)[1 if is_first else -1],):
        return _PER_CHANNEL
    is_row = constants[0][-1:] == _shape(layer)[-1:] and set(constants[0][:-1]) == {1}
    if set(constants[0]) <= {1}:
        return _ONE_VALUE
    return "a row of values" if is_row else "a constant of several axes"


def _placeholder(layer: Layer) -> str:
    if layer.rank == 0 or attr(layer.node, "dtype", "type") == DT_BOOL:
        return "a scalar input" if layer.readers else "an input that nothing reads"
    return f"an input that is {layer.kind}"


def _activation(layer: Layer, x: Layer) -> str:
    return layer.op if x.rank in (2, 3, 4) and not x.stored else f"{layer.op} on {x.kind}"


def _clip(layer: Layer, x: Layer, low: Layer, high: Layer) -> str:
    is_scalar = all(set(_shape(_floats(bound))) <= {1} for bound in (low, high))
    return _activation(layer, x) + ("" if is_scalar else " with several bounds")


def _convolution(layer: Layer, x: Layer, kernel: Layer) -> str:
    node, shape = layer.node, _shape(_floats(kernel))
    form = layer.op + _on_planes(layer, x) + _only(layer, "BiasAdd")
    channels = _shape(x)[1 if ops.is_channels_first(node) else -1]
    if layer.op == "Conv2D" and is_fixed(channels) and channels != shape[2]:  # type: ignore[arg-type]
        form += " in groups"
    if set(int_list(node, "dilations")) - {1}:
        form += " with dilations"
    if attr(node, "padding", "s") not in (b"SAME", b"VALID"):
        form += " with explicit padding"
    if {reader.op for reader in kernel.readers} != {layer.op}:
        form += " whose kernel another op reads"
    if layer.assumed is Layout.UNKNOWN:
        layer.assumed = Layout.NHWC
    return form


def _transposed_convolution(layer: Layer, sizes: Layer, kernel: Layer, x: Layer) -> str:
    node, (*window, _, _) = layer.node, _floats(kernel).shape or ()
    layer.is_transposed = x.is_transposed
    form = layer.op + _on_planes(layer, x) + _only(layer, "BiasAdd")
    if set(int_list(node, "dilations")) - {1} or ops.is_channels_first(node):
        return f"{form} with dilations, or in NCHW"
    padding = attr(node, "padding", "s").decode()
    for length, stride, size in zip(
        window, int_list(node, "strides")[1:3], _integers(sizes)[1:3], strict=True
    ):
        if not isinstance(length, int) or length < stride:
            return f"{form} with {padding} padding and gaps between its windows"
        if (size - (0 if padding == "SAME" else length)) % stride:
            return f"{form} with output padding"
    return f"{form} with {padding} padding"


def _pooling(layer: Layer, x: Layer) -> str:
    sizes, strides = int_list(layer.node, "ksize"), int_list(layer.node, "strides")
    channels = 1 if ops.is_channels_first(layer.node) else 3
    if {sizes[0], sizes[channels], strides[0], strides[channels]} != {1}:
        return f"{layer.op} across channels"
    return (
        f"{layer.op}{_on_planes(layer, x)} with {attr(layer.node, 'padding', 's').decode()} padding"
    )


def _batch_norm(layer: Layer, x: Layer, *vectors: Layer) -> str:
    if attr(layer.node, "is_training", "b") or "epsilon" not in layer.node.attr:
        return f"{layer.op} in training mode"
    for vector, default in zip(vectors, (1, 0, None, None), strict=True):
        stored = _floats(vector).stored
        if stored and default is not None and stored.is_list:  # OpenCV ignores such a Const
            if not (stored.values() == default).all():
                return f"{layer.op} with a Const that does not spell out its values"
        elif _is_short(vector):
            return f"{layer.op} with a Const that does not spell out its values"
    return "a batch norm" + ("" if x.rank == 2 else _on_planes(layer, x))


def _matrix_product(layer: Layer, x: Layer, kernel: Layer) -> str:
    layer.assumed = Layout.PLANAR
    if attr(layer.node, "kernel_comes_first", "b"):
        return "MatMul with a transposed kernel first" + _only(layer, "Add", "BiasAdd")
    if x.stored or not kernel.stored:
        return "MatMul of two tensors" if not x.stored else "MatMul whose kernel comes first"
    flags = [flag for flag in ("transpose_a", "transpose_b") if attr(layer.node, flag, "b")]
    is_shared = {reader.op for reader in _floats(kernel).readers} != {"MatMul"}
    form = "MatMul" + "".join(f" with {flag}" for flag in flags) + _only(layer, "Add", "BiasAdd")
    return form + (" whose kernel another op reads" if is_shared else "")


def _arithmetic(layer: Layer, *operands: Layer) -> str:
    verb = {"Mul": "multiplying by", "RealDiv": "dividing by", "Sub": "subtracting"}.get(
        layer.op, "adding"
    )
    data = [x for x in operands if not x.stored]
    if len(data) == len(operands):
        return _of_tensors(layer, verb, data)
    if operands[0].stored and layer.op in ("RealDiv", "Sub"):
        return f"{layer.op} with the constant first"
    constant, (x,) = _constant_kind(layer), data
    if x.op in (*_CONVOLUTIONS, "Conv2DBackpropInput") and layer.op == "BiasAdd":
        layer.assumed = x.assumed
        return "a bias"
    is_scale = x.op in ("Mul", "RealDiv") and _constant_kind(x) not in (
        _ONE_VALUE,
        "a constant that changes the shape",
    )
    if (x.op == "MatMul" and layer.op in ("Add", "BiasAdd")) or (is_scale and layer.op == "Add"):
        layer.assumed = x.assumed
        return "a bias"
    if set(_shape(next(each for each in operands if each.stored))) <= {1}:
        maxima = [reader for reader in layer.readers if reader.op == "Maximum"]
        is_plain = layer.op not in ("Mul", "RealDiv") or not maxima or _is_leak(layer, maxima[0])
        return f"{verb} {_ONE_VALUE}" + ("" if is_plain else " before a Maximum")
    place = "" if x.rank == 2 else _on_planes(layer, x)
    if layer.op not in ("Mul", "RealDiv"):
        is_fused = x.op in _CONVOLUTIONS and len(x.readers) == 1
        place += " after a convolution" if is_fused else ""
        place += _on_several(layer)
    return f"{verb} {constant}{place}" + (
        _only(layer, "Add") if layer.op in ("Mul", "RealDiv") else ""
    )


def _of_tensors(layer: Layer, verb: str, data: list[Layer]) -> str:
    if len({x.is_transposed for x in data}) > 1 or {x.rank for x in data} != {layer.rank}:
        return f"{verb} a tensor of another layout"
    # For a product, OpenCV asks for shapes as it reads the file, before its inputs are wired up.
    if layer.op in ("Mul", "RealDiv") and all(x.op == "Placeholder" for x in data):
        return f"{verb} an input{LOST}"
    narrower = [x for x in data if _differs(x, layer)]
    if not narrower:
        return f"{verb} a tensor" if layer.rank in (2, 3, 4) else f"{verb} {layer.kind}"
    is_pixel = layer.is_transposed and _shape(narrower[0]) == (
        _shape(layer)[0],
        1,
        1,
        _shape(layer)[3],
    )
    if len(narrower) == 1 and is_pixel and narrower[0] is data[1]:
        return f"{verb} one pixel{_on_several(layer)}"
    return f"{verb} a tensor that is broadcast"


def _on_several(layer: Layer) -> str:
    """For a form that is right on a batch of one only: whether there is more even then."""
    return "" if _shape(layer)[0] in (1, BATCH) else ", on several at once"


def _differs(x: Layer, whole: Layer) -> bool:
    """Two open sizes that meet in one op are taken to be equal."""
    return any(a == 1 != b for a, b in zip(_shape(x), _shape(whole), strict=True))


def _is_leak(mul: Layer, maximum: Layer) -> bool:
    (x,), (slope,) = (
        [each for each in mul.inputs if bool(each.stored) == is_stored]
        for is_stored in (False, True)
    )
    is_gentle = slope.stored is not None and mul.op == "Mul" and slope.stored.values().item() <= 1
    return is_gentle and mul.readers == [maximum] and {*maximum.inputs} == {mul, x}


def _maximum(layer: Layer, *operands: Layer) -> str:
    muls = [x for x in operands if x.op == "Mul" and _constant_kind(x) == _ONE_VALUE]
    return "Maximum as a leaky ReLU" if any(_is_leak(mul, layer) for mul in muls) else "Maximum"


def _reshape(layer: Layer, x: Layer, target: Layer) -> str:
    sizes, assumed = _integers(target), x.assumed
    layer.is_transposed = False
    if x.is_transposed != (assumed is Layout.NHWC) and not _is_same_either_way(x):
        return f"Reshape of {x.kind}{LOST}"
    layer.assumed = Layout.NCHW if assumed is Layout.NHWC else assumed
    if assumed is Layout.NHWC and x.rank != 4:
        return f"Reshape of {x.kind}{LOST}"
    if len(sizes) == 2:
        layer.assumed = Layout.PLANAR
    if len(sizes) != 4:
        return f"Reshape of {x.kind} to {layer.kind}"
    if {*sizes[:2]} <= {1, -1}:  # it then moves the last size forward, and not the values
        layer.is_transposed, layer.assumed = True, assumed
        is_pixel = _shape(layer)[1:3] == (1, 1) and x.rank == 2
        return "Reshape of a matrix to one pixel" if is_pixel else f"Reshape of {x.kind} to one row"
    layer.assumed = Layout.NCHW
    return f"Reshape of {x.kind} to four axes"


def _is_same_either_way(x: Layer) -> bool:
    return x.rank != 4 or (x.is_transposed and (_shape(x)[1:3] == (1, 1) or _shape(x)[3] == 1))


def _flatten(layer: Layer, x: Layer) -> str:
    layer.assumed, layer.is_transposed = Layout.PLANAR, False
    is_lost = x.is_transposed != (x.assumed is Layout.NHWC)
    if is_lost and not (layer.op == "Flatten" and x.rank == 4 and _is_same_either_way(x)):
        return f"{layer.op} of {x.kind}{LOST}"
    if layer.op == "Squeeze" and int_list(layer.node, "squeeze_dims") != [1, 2]:
        return "Squeeze of other axes than the rows and columns"
    return f"{layer.op} of {x.kind}"


def _transpose(layer: Layer, x: Layer, order: Layer) -> str:
    axes = _integers(order)
    form = f"Transpose {tuple(axes)} of {x.kind}"
    if len(axes) != 4:
        layer.assumed = Layout.UNKNOWN
        return form
    layer.is_transposed = not x.is_transposed
    layer.assumed = Layout.NHWC if layer.is_transposed else Layout.NCHW
    is_followed = x.assumed is (Layout.NHWC if x.is_transposed else Layout.NCHW)
    return form if is_followed else f"{form}{LOST}"


def _concat(layer: Layer, *operands: Layer) -> str:
    *parts, axis = operands
    if {part.op for part in parts} == {"PriorBox"}:
        return "ConcatV2 of prior boxes"
    if any(part.stored for part in parts) or len({part.kind for part in parts}) != 1:
        return "ConcatV2 with a constant, or of several layouts"
    return _along(layer, parts[0], _integers(axis, as_list=True)[0])


def _along(layer: Layer, x: Layer, axis: int) -> str:
    layer.is_transposed = x.is_transposed
    if not _axes_are_translated(layer, x):
        return f"{layer.op} of {x.kind}{LOST}"
    return f"{layer.op} of {x.kind}" + ("" if axis % x.rank else " along the batch")


def _slice(layer: Layer, x: Layer, begins: Layer, sizes: Layer) -> str:
    is_whole_batch = _integers(begins)[0] == 0 and _integers(sizes)[0] == -1
    return _along(layer, x, int(is_whole_batch or _shape(x)[0] == _shape(layer)[0]))


def _pad(layer: Layer, x: Layer, amounts: Layer) -> str:
    pads = _integers(amounts)
    form = f"{layer.op} of {x.kind}" + (" along the batch" if any(pads[:2]) else "")
    if layer.op == "MirrorPad":
        return f"{form}, {attr(layer.node, 'mode', 's').decode()}" + (
            ", with channels" if any(pads[6:]) else ""
        )
    layers = [reader for reader in layer.readers if reader.op in _CONVOLUTIONS]
    if not layers or x.rank != 4 or pads[2:6:2] != pads[3:6:2]:
        return form
    is_alone = len(layer.readers) == 1 and attr(layers[0].node, "padding", "s") == b"VALID"
    return form if is_alone and not any(pads[6:]) else f"{form}{MERGED_PAD}"


def _space_to_batch(layer: Layer, x: Layer, block: Layer, amounts: Layer) -> str:
    """With the convolution and the BatchToSpaceND after it, this is one dilated layer."""
    (convolution,) = layer.readers
    (end,) = convolution.readers
    (end,) = end.readers if end.op == "BiasAdd" else [end]
    if convolution.op not in _CONVOLUTIONS or end.op != "BatchToSpaceND":
        return layer.op
    pads, crops = _integers(amounts), _integers(end.inputs[2])
    is_even = not any(crops[::2]) and all(pads[n] == pads[n + 1] - crops[n + 1] for n in (0, 2))
    is_plain = attr(convolution.node, "padding", "s") == b"VALID" and _integers(block) == _integers(
        end.inputs[1]
    )
    is_plain &= set(int_list(convolution.node, "strides")) == {1}
    return f"a dilated {convolution.op}{_on_planes(layer, x)}" + (
        "" if is_even and is_plain else " with uneven padding"
    )


def _batch_to_space(layer: Layer, x: Layer, *_: Layer) -> str:
    convolution = x.inputs[0] if x.op == "BiasAdd" else x
    layer.assumed = x.assumed
    is_end = convolution.op in _CONVOLUTIONS and convolution.inputs[0].op == "SpaceToBatchND"
    return "the end of a dilated convolution" if is_end else layer.op


def _resize(layer: Layer, x: Layer, *sizes: Layer) -> str:
    wanted = [size for each in sizes for size in _integers(each)]
    mode = next(
        (f" with {m}" for m in ("align_corners", "half_pixel_centers") if attr(layer.node, m, "b")),
        "",
    )
    if len(sizes) == 2:
        return f"{layer.op}{_on_planes(layer, x)}{mode} by factors"
    pairs = zip(_shape(x)[1:3], wanted, strict=True)
    is_whole = all(isinstance(before, int) and after % before == 0 for before, after in pairs)
    is_ragged = layer.op == "ResizeNearestNeighbor" and not is_whole
    return f"{layer.op}{_on_planes(layer, x)}{mode}" + (" by a fraction" if is_ragged else "")


def _reduce(layer: Layer, x: Layer, axes: Layer) -> str:
    listed, keeps = _integers(axes), attr(layer.node, "keep_dims", "b")
    if listed == [1, 2] and not keeps:
        layer.assumed = Layout.PLANAR
    return f"{layer.op} of {x.kind} over {tuple(listed)}" + (", keeping the axes" if keeps else "")


def _softmax(layer: Layer, x: Layer) -> str:
    axis = attr(layer.node, "axis", "i")
    if x.is_transposed and axis is None and _shape(x)[1:3] == (1, 1):
        return "Softmax of one pixel"
    return f"Softmax of {x.kind}" + ("" if axis is None else f" with axis {axis}")


def _normalise(layer: Layer, x: Layer, axes: Layer) -> str:
    is_last = [axis % x.rank for axis in _integers(axes)] == [x.rank - 1]
    return _along(layer, x, 1) + ("" if is_last else " along other axes")


def _detection(layer: Layer, *operands: Layer) -> str:
    layer.assumed = Layout.UNKNOWN
    return layer.op


_WITHOUT_SHAPES = ("ConcatV2", "DetectionOutput", "Placeholder", "PriorBox")
_FORMS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(ops.ACTIVATIONS, _activation),
    **dict.fromkeys(_CONVOLUTIONS, _convolution),
    **dict.fromkeys(("AvgPool", "MaxPool"), _pooling),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV3"), _batch_norm),
    **dict.fromkeys(("Add", "AddN", "AddV2", "BiasAdd", "Mul", "RealDiv", "Sub"), _arithmetic),
    **dict.fromkeys(("Flatten", "Squeeze"), _flatten),
    **dict.fromkeys(("MirrorPad", "Pad"), _pad),
    **dict.fromkeys(ops.RESIZES, _resize),
    **dict.fromkeys(("Max", "Mean", "Sum"), _reduce),
    **dict.fromkeys(("DetectionOutput", "PriorBox"), _detection),
    "BatchToSpaceND": _batch_to_space,
    "ClipByValue": _clip,
    "ConcatV2": _concat,
    "Conv2DBackpropInput": _transposed_convolution,
    "L2Normalize": _normalise,
    "LRN": lambda layer, x: f"LRN of {x.kind}",
    "MatMul": _matrix_product,
    "Maximum": _maximum,
    "Placeholder": _placeholder,
    "Reshape": _reshape,
    "Slice": _slice,
    "Softmax": _softmax,
    "SpaceToBatchND": _space_to_batch,
    "Split": lambda layer, axis, x: _along(layer, x, _integers(axis, as_list=True)[0]),
    "Transpose": _transpose,
}

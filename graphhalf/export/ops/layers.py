"""Rules for convolutions, pooling and the other layers of a network."""

from collections.abc import Sequence

import numpy as np

from graphhalf.export.ops.node import InexactError, Node
from graphhalf.precision.floats import Array

HAS_USUAL_SIZE = "_has_usual_size"
"""An attribute of a transposed convolution whose output size follows from that of its input."""


def _is_channels_first(node: Node) -> bool:
    return bool(node.attr("data_format", "NHWC").startswith("NC"))


def _spatial(node: Node, sizes: Sequence[int]) -> list[int]:
    """Returns the entries for rows, columns and depth, of a list that has one for each axis."""
    return list(sizes[2:] if _is_channels_first(node) else sizes[1:-1])


def _reach(node: Node) -> list[int]:
    """Returns how many pixels a convolution's kernel spans along each axis."""
    kernel, dilations = node.shape(node.inputs[1])[:-2], _spatial(node, node.attr("dilations"))
    if -1 in kernel:
        raise InexactError("the size of its kernel is variable")
    return [(size - 1) * rate + 1 for size, rate in zip(kernel, dilations, strict=True)]


def _settle_padding(node: Node, reach: Sequence[int], strides: Sequence[int]) -> None:
    """Makes SAME padding safe for an image of variable size, or refuses the node.

    ONNX Runtime pads by a negative amount if a stride is longer than the kernel.
    """
    if node.attr("padding") != "SAME" or -1 not in _spatial(node, node.shape(node.inputs[0])):
        return
    harmless = 0 if "Pool" in node.op else 1
    if any(stride - size > harmless for size, stride in zip(reach, strides, strict=True)):
        if set(reach) != {1}:
            raise InexactError("its strides skip pixels of an image of variable size")
        node.raw.set_attr("padding", "VALID")


def convolution(node: Node) -> list[str] | None:
    """Checks the padding of a convolution, and finds the groups of one in three dimensions."""
    if node.attr("padding") == "SAME":
        reach, strides = _reach(node), _spatial(node, node.attr("strides"))
        _settle_padding(node, reach, strides)
        if set(node.attr("dilations")) != {1} and set(strides) == {1}:
            # ONNX Runtime does not pad a dilated kernel by itself.
            pads = [pad for size in reach for pad in ((size - 1) // 2, size // 2)]
            pads = [0, 0, 0, 0, *pads] if _is_channels_first(node) else [0, 0, *pads, 0, 0]
            node.raw.set_attr("padding", "EXPLICIT")
            node.raw.set_attr("explicit_paddings", pads)
    if node.op != "Conv3D":
        return None
    channels = node.shape(node.inputs[0])[1 if _is_channels_first(node) else -1]
    groups = max(channels // node.shape(node.inputs[1])[-2], 1)
    node.convert_as_usual()
    node.raw.set_attr("group", groups)
    return []


def transposed_convolution(node: Node) -> str | list[str] | None:
    """Converts a transposed convolution. tf2onnx centres the result, whatever the padding is."""
    reach, strides = np.array(_reach(node)), np.array(_spatial(node, node.attr("strides")))
    target, padding = _spatial(node, node.shape(node.outputs[0])), node.attr("padding")
    given = _spatial(node, node.shape(node.inputs[2]))
    if padding == "EXPLICIT":
        return _crop_transposed_convolution(node, reach, strides)
    if -1 not in (*target, *given) and (np.array(target) >= given).all():
        surplus = strides * (np.array(given) - 1) + reach - target
        return None if surplus.min() >= -1 else _crop_transposed_convolution(node, reach, strides)
    if node.attr(HAS_USUAL_SIZE):
        return _pad_transposed_convolution(node, reach, strides)
    # tf2onnx fills up a result that is too short with zeros, which lack the bias.
    may_be_short = (strides > (1 if padding == "VALID" else reach)).any()
    has_bias = len(node.inputs) > 3
    if -1 not in target or _is_channels_first(node) or (may_be_short and has_bias):
        return _crop_transposed_convolution(node, reach, strides)
    return None


def _conv_transpose(node: Node, strides: Array, **padding: list[int]) -> str:
    """Adds a ConvTranspose of the node's operands, whose result has its channels first."""
    (_, kernel, data, *bias), count = node.inputs, len(strides)
    if not _is_channels_first(node):
        data = node.add("Transpose", data, perm=[0, count + 1, *range(1, count + 1)])
    return node.add(
        "ConvTranspose",
        data,
        node.add("Transpose", kernel, perm=[count + 1, count, *range(count)]),
        *bias,
        kernel_shape=node.shape(kernel)[:-2],
        strides=strides.tolist(),
        dilations=_spatial(node, node.attr("dilations")),
        **padding,
    )


def _pad_transposed_convolution(node: Node, reach: Array, strides: Array) -> str:
    """Uses constant padding, since OpenCV 4 cannot crop by sizes that are computed."""
    overlap = (reach - strides) * (node.attr("padding") == "SAME")
    cut, added = overlap.clip(0), (-overlap).clip(0)
    pads = [*(cut // 2).tolist(), *(cut - cut // 2).tolist()]
    result = _conv_transpose(node, strides, pads=pads, output_padding=added.tolist())
    return node.add("Transpose", result, perm=[0, 2, 3, 1])


def _crop_transposed_convolution(node: Node, reach: Array, strides: Array) -> str:
    """Computes the longest result that the input can have, and cuts the wanted part out of it."""
    target, count, is_first = node.inputs[0], len(reach), _is_channels_first(node)
    whole = _conv_transpose(node, strides, output_padding=(strides - 1).tolist())
    first = 2 if is_first else 1
    sizes = node.add("Slice", node.cast(target, np.int64), [first], [first + count])
    starts: str | list[int] = [0] * count
    if node.attr("padding") == "EXPLICIT":
        starts = _spatial(node, node.attr("explicit_paddings")[::2])
    elif node.attr("padding") == "SAME":
        full = node.add("Slice", node.add("Shape", whole), [2], [2 + count])
        surplus = node.add("Sub", full, node.add("Add", sizes, strides - 1))
        starts = node.add("Div", node.add("Max", surplus, [0]), [2])
    ends = node.add("Add", starts, sizes)
    result = node.add("Slice", whole, starts, ends, list(range(2, 2 + count)))
    return result if is_first else node.add("Transpose", result, perm=[0, *range(2, count + 2), 1])


def pooling(node: Node) -> str | None:
    """Refuses pooling across channels or the batch, which tf2onnx would leave out."""
    if node.op == "MaxPoolV2":
        window, strides = map(node.graph.get_tensor_value, node.inputs[1:])
    else:
        window, strides = node.attr("ksize"), node.attr("strides")
    if any(np.prod(sizes) != np.prod(_spatial(node, sizes)) for sizes in (window, strides)):
        raise InexactError("it pools across channels or across the batch")
    _settle_padding(node, _spatial(node, window), _spatial(node, strides))
    if (dtype := node.dtype(node.inputs[0])).kind == "f":
        return None
    # tf2onnx would cast the input for all that read it, and to a type that rounds.
    if dtype.itemsize > 4 or node.op == "MaxPoolWithArgmax":
        raise InexactError(f"its input is {dtype}")
    wide = node.cast(node.inputs[0], np.float64 if dtype.itemsize == 4 else np.float32)
    declared = node.graph.get_dtype(node.outputs[0])
    node.graph.copy_dtype(wide, node.outputs[0])
    (result,) = node.usual_results(wide, *node.inputs[1:])
    node.graph.set_dtype(node.outputs[0], declared)
    return node.cast(result, dtype)


def bias(node: Node) -> str | None:
    """Converts BiasAdd. tf2onnx aligns only a constant with channels that come first."""
    data, values = node.inputs
    if not _is_channels_first(node) or node.constant(values) is not None:
        return None
    sizes = [-1] + [1] * (len(node.shape(data)) - 2)
    return node.add("Add", data, node.add("Reshape", values, sizes))


def batch_norm(node: Node) -> None:
    """Makes tf2onnx use the batch's statistics in training, whatever the moving average does."""
    if node.attr("is_training", True):
        node.raw.set_attr("exponential_avg_factor", 1.0)


def padding(node: Node) -> None:
    """Gives the value to pad with the type in which tf2onnx pads."""
    if node.dtype(node.inputs[0]).name not in ("float32", "float64", "int32", "int64"):
        node.set_input(2, node.cast(node.inputs[2], np.float32))


def patches(node: Node) -> None:
    """Refuses open sizes, which tf2onnx would write into the shapes of ExtractImagePatches."""
    batch, *sizes, channels = node.shape(node.inputs[0])
    if -1 in (*sizes, channels) or (batch == -1 and channels > 1):
        raise InexactError("a size of its input is variable")

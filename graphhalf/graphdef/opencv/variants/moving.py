"""The variants of layers that only rearrange values."""

from graphhalf.graphdef.ir.scopes import attr, int_list
from graphhalf.graphdef.opencv.net import Layer, Layout
from graphhalf.graphdef.opencv.variants.operands import (
    CONVOLUTIONS,
    LOST,
    MERGED_PAD,
    along,
    integers,
    on_planes,
    shape_of,
)
from graphhalf.graphdef.shapes.sizes import TO_THE_END


def reshape(layer: Layer, x: Layer, target: Layer) -> str:
    """Names the variant of a Reshape."""
    sizes, assumed = integers(target), x.assumed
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
        is_pixel = shape_of(layer)[1:3] == (1, 1) and x.rank == 2
        return "Reshape of a matrix to one pixel" if is_pixel else f"Reshape of {x.kind} to one row"
    layer.assumed = Layout.NCHW
    return f"Reshape of {x.kind} to four axes"


def _is_same_either_way(x: Layer) -> bool:
    return x.rank != 4 or (x.is_transposed and (shape_of(x)[1:3] == (1, 1) or shape_of(x)[3] == 1))


def flatten(layer: Layer, x: Layer) -> str:
    """Names the variant of a Flatten or a Squeeze."""
    layer.assumed, layer.is_transposed = Layout.PLANAR, False
    is_lost = x.is_transposed != (x.assumed is Layout.NHWC)
    if is_lost and not (layer.op == "Flatten" and x.rank == 4 and _is_same_either_way(x)):
        return f"{layer.op} of {x.kind}{LOST}"
    if layer.op == "Squeeze" and int_list(layer.node, "squeeze_dims") != [1, 2]:
        return "Squeeze of other axes than the rows and columns"
    return f"{layer.op} of {x.kind}"


def transpose(layer: Layer, x: Layer, order: Layer) -> str:
    """Names the variant of a Transpose."""
    axes = integers(order)
    variant = f"Transpose {tuple(axes)} of {x.kind}"
    if len(axes) != 4:
        layer.assumed = Layout.UNKNOWN
        return variant
    layer.is_transposed = not x.is_transposed
    layer.assumed = Layout.NHWC if layer.is_transposed else Layout.NCHW
    is_followed = x.assumed is (Layout.NHWC if x.is_transposed else Layout.NCHW)
    return variant if is_followed else f"{variant}{LOST}"


def concat(layer: Layer, *operands: Layer) -> str:
    """Names the variant of a ConcatV2."""
    *parts, axis = operands
    if {part.op for part in parts} == {"PriorBox"}:
        return "ConcatV2 of prior boxes"
    if any(part.stored for part in parts) or len({part.kind for part in parts}) != 1:
        return "ConcatV2 with a constant, or of several layouts"
    return along(layer, parts[0], integers(axis, as_list=True)[0])


def sliced(layer: Layer, x: Layer, begins: Layer, sizes: Layer) -> str:
    """Names the variant of a Slice."""
    is_whole_batch = integers(begins)[0] == 0 and integers(sizes)[0] == -1
    return along(layer, x, int(is_whole_batch or shape_of(x)[0] == shape_of(layer)[0]))


def strided_slice(layer: Layer, x: Layer, begins: Layer, ends: Layer, steps: Layer) -> str:
    """Names the variant of a StridedSlice. OpenCV's releases agree only if every bound is given."""
    starts, stops = integers(begins), integers(ends)
    has_masks = any(value.i for key, value in layer.node.attr.items() if key.endswith("_mask"))
    is_plain = not has_masks and "end_mask" in layer.node.attr and integers(steps) == [1] * x.rank
    if not is_plain or min(starts) < 0 or min(stops) < 1:
        return layer.op
    return along(layer, x, int(starts[0] == 0 and stops[0] == TO_THE_END))


def pad(layer: Layer, x: Layer, amounts: Layer) -> str:
    """Names the variant of a Pad or a MirrorPad."""
    pads = integers(amounts)
    variant = f"{layer.op} of {x.kind}" + (" along the batch" if any(pads[:2]) else "")
    if layer.op == "MirrorPad":
        variant += f", {attr(layer.node, 'mode', 's').decode()}"
        return f"{variant}, with channels" if any(pads[6:]) else variant
    layers = [reader for reader in layer.readers if reader.op in CONVOLUTIONS]
    if not layers or x.rank != 4 or pads[2:6:2] != pads[3:6:2]:
        return variant
    is_alone = len(layer.readers) == 1 and attr(layers[0].node, "padding", "s") == b"VALID"
    return variant if is_alone and not any(pads[6:]) else f"{variant}{MERGED_PAD}"


def space_to_batch(layer: Layer, x: Layer, block: Layer, amounts: Layer) -> str:
    """Names the variant of a dilated convolution, given the SpaceToBatchND that starts it."""
    (convolution,) = layer.readers
    (end,) = convolution.readers
    (end,) = end.readers if end.op == "BiasAdd" else [end]
    if convolution.op not in CONVOLUTIONS or end.op != "BatchToSpaceND":
        return layer.op
    pads, crops = integers(amounts), integers(end.inputs[2])
    is_even = not any(crops[::2]) and all(pads[n] == pads[n + 1] - crops[n + 1] for n in (0, 2))
    is_plain = attr(convolution.node, "padding", "s") == b"VALID" and integers(block) == integers(
        end.inputs[1]
    )
    is_plain &= set(int_list(convolution.node, "strides")) == {1}
    variant = f"a dilated {convolution.op}{on_planes(layer, x)}"
    return variant if is_even and is_plain else f"{variant} with uneven padding"


def batch_to_space(layer: Layer, x: Layer, *_: Layer) -> str:
    """Names the variant of a BatchToSpaceND, which OpenCV reads only in a dilated convolution."""
    convolution = x.inputs[0] if x.op == "BiasAdd" else x
    layer.assumed = x.assumed
    is_end = convolution.op in CONVOLUTIONS and convolution.inputs[0].op == "SpaceToBatchND"
    return "the end of a dilated convolution" if is_end else layer.op

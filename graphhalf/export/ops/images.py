"""Rules for the ops that resize, crop and recolour images, and for those that suppress boxes."""

import numpy as np
from onnx import numpy_helper

from graphhalf.export.ops.node import InexactError, Node
from graphhalf.precision.floats import Array

_TO_NCHW, _TO_NHWC = [0, 3, 1, 2], [0, 2, 3, 1]


def _fixed_sizes(node: Node, position: int = 1) -> list[tuple[int, int]] | None:
    """Returns the rows and the columns before and after a resize, unless one is open."""
    before, after = node.graph.get_shape(node.inputs[0]), node.constant(node.inputs[position])
    if before is None or after is None or -1 in before[1:3]:
        return None
    return list(zip(before[1:3], after.tolist(), strict=True))


def _scales_give(sizes: list[tuple[int, int]] | None) -> bool:
    """Returns whether tf2onnx's factors give those sizes. In float32 they can be a pixel short."""
    return all(int(np.float32(new / old) * np.float32(old)) == new for old, new in sizes or ())


def interpolation(node: Node) -> str | None:
    """Converts a bilinear or a bicubic resize, whose result is float32 for any input."""
    node.set_input(0, node.cast(node.inputs[0], np.float32))
    is_cubic, is_centred = node.op == "ResizeBicubic", node.attr("half_pixel_centers")
    if _scales_give(_fixed_sizes(node)) and (is_centred or not is_cubic):
        return None
    mode = "align_corners" if node.attr("align_corners") else "asymmetric"
    image = node.add("Transpose", node.inputs[0], perm=_TO_NCHW)
    kept = node.add("Slice", node.add("Shape", image), [0], [2])
    resized = node.add(
        "Resize",
        image,
        "",
        "",
        node.add("Concat", kept, node.cast(node.inputs[1], np.int64), axis=0),
        mode="cubic" if is_cubic else "linear",
        coordinate_transformation_mode="half_pixel" if is_centred else mode,
        cubic_coeff_a=-0.5 if is_centred else -0.75,
        exclude_outside=int(is_cubic and is_centred),
    )
    return node.add("Transpose", resized, perm=_TO_NHWC)


def nearest_neighbour(node: Node) -> str | None:
    """Converts a resize that copies pixels.

    TensorFlow multiplies a position by a float32 step, and ONNX Runtime divides it by a factor.
    Where a position falls between two pixels they can disagree, and the pixels are gathered.
    """
    sizes = _fixed_sizes(node)
    if sizes and _scales_give(sizes) and all(_pixels_agree(node, *pair) for pair in sizes):
        return None
    # With the channels first, the Transposes cancel those of the convolutions on either side.
    image = source = node.add("Transpose", node.inputs[0], perm=_TO_NCHW)
    target = node.cast(node.inputs[1], np.int64)
    for axis in 1, 2:
        if sizes:
            pixels: str | Array = _nearest_pixels(node, *sizes[axis - 1])
        else:
            new = node.add("Gather", target, axis - 1)
            pixels = _compute_nearest_pixels(node, node.size(source, axis + 1), new)
        image = node.add("Gather", image, pixels, axis=axis + 1)
    return node.add("Transpose", image, perm=_TO_NHWC)


def _nearest_pixels(node: Node, old: int, new: int) -> Array:
    corners, positions = node.attr("align_corners"), np.arange(new, dtype=np.float32)
    step = np.float32(old - corners) / np.float32(max(new - corners, 1))
    positions = (positions + np.float32(0.5 * node.attr("half_pixel_centers", 0))) * step
    pixels: Array = np.minimum(positions.astype(float) + 0.5 * corners, old - 1).astype(np.int64)
    return pixels


def _compute_nearest_pixels(node: Node, old: str, new: str) -> str:
    half, corners = np.array(0.5, np.float32), node.attr("align_corners")
    spans = node.add("Sub", old, corners), node.add("Max", node.add("Sub", new, corners), 1)
    step = node.add("Div", *(node.cast(span, np.float32) for span in spans))
    positions = node.cast(node.add("Range", 0, new, 1), np.float32)
    if node.attr("half_pixel_centers"):
        positions = node.add("Add", positions, half)
    positions = node.add("Mul", positions, step)
    if corners:
        positions = node.add("Add", positions, half)
    pixels = node.cast(node.add("Floor", positions), np.int64)
    return node.add("Min", pixels, node.add("Sub", old, 1))


def _pixels_agree(node: Node, old: int, new: int) -> bool:
    """Whether ONNX's Resize picks the pixels that TensorFlow does, along one axis."""
    positions = np.arange(new, dtype=np.float32)
    if node.attr("align_corners"):
        positions = positions * np.float32(old - 1) / np.float32(max(new - 1, 1)) + np.float32(0.5)
    else:
        positions += np.float32(0.5 * node.attr("half_pixel_centers", 0))
        positions /= np.float32(new / old)
    pixels = np.minimum(positions, old - 1).astype(np.int64)
    return bool(np.array_equal(pixels, _nearest_pixels(node, old, new)))


def area(node: Node) -> str | None:
    """Converts ResizeArea by whole factors, which repeats pixels or averages blocks of them."""
    sizes = None if node.attr("align_corners") else _fixed_sizes(node)
    node.set_input(0, node.cast(node.inputs[0], np.float32))
    if sizes and _scales_give(sizes) and all(new % old == 0 for old, new in sizes):
        return None
    if not sizes or any(old % new for old, new in sizes):
        raise InexactError("it does not resize a fixed size by whole factors")
    block = [old // new for old, new in sizes]
    image = node.add("Transpose", node.inputs[0], perm=_TO_NCHW)
    means = node.add("AveragePool", image, kernel_shape=block, strides=block)
    return node.add("Transpose", means, perm=_TO_NHWC)


def crop_and_resize(node: Node) -> str | None:
    """Converts CropAndResize, whose crops are float32 for any input.

    ONNX Runtime ignores the box if a crop is as large as the image. Such a crop is therefore made
    twice as fine, and every second pixel of it is taken.
    """
    if node.attr("method") == "nearest":
        raise InexactError("its method is nearest, not bilinear")
    node.set_input(0, node.cast(node.inputs[0], np.float32))
    if (sizes := _fixed_sizes(node, 3)) and any(old != new for old, new in sizes):
        return None
    wanted = node.cast(node.inputs[3], np.int64)
    own = node.add("Slice", node.add("Shape", node.inputs[0]), [1], [3])
    steps = node.add("Where", node.add("Equal", own, wanted), 2, 1)
    finer = node.add("Add", node.add("Mul", node.add("Sub", wanted, 1), steps), 1)
    declared = node.shape(node.outputs[0])
    node.graph.set_shape(node.outputs[0], [declared[0], -1, -1, declared[3]])
    (crops,) = node.usual_results(*node.inputs[:3], finer)
    node.graph.set_shape(node.outputs[0], declared)
    return node.add("Slice", crops, [0, 0], finer, [1, 2], steps)


def saturation(node: Node) -> str:
    """Converts AdjustSaturation, which scales each channel's distance from the brightest one."""
    image, factor = node.inputs[0], node.cast(node.inputs[1], node.dtype(node.inputs[0]))
    zero = node.number(0, like=image)
    top = node.add("ReduceMax", image, axes=[-1])
    spread = node.add("Sub", top, node.add("ReduceMin", image, axes=[-1]))
    wanted = node.add("Max", node.add("Min", node.add("Mul", spread, factor), top), zero)
    is_grey = node.add("Equal", spread, zero)
    scale = node.add("Where", is_grey, zero, node.add("Div", wanted, spread))
    return node.add("Sub", top, node.add("Mul", node.add("Sub", top, image), scale))


def hue(node: Node) -> None:
    """Drops whole turns from the angle of AdjustHue, because tf2onnx allows for only one."""
    angle = node.inputs[1]
    node.set_input(1, node.add("Mod", angle, node.number(1, like=angle), fmod=1))


def suppression(node: Node) -> None:
    """Refuses soft suppression, which lowers the scores of boxes and has no ONNX op."""
    sigma = node.constant(node.inputs[5])
    if sigma is None or sigma != 0:
        raise InexactError("it is soft suppression, with a soft_nms_sigma other than 0")


def combined_suppression(node: Node) -> list[str]:
    """Converts CombinedNonMaxSuppression. tf2onnx ranks empty places above negative scores."""
    earlier = {each.name for each in node.graph.get_nodes()}
    boxes, scores, classes, count = node.usual_results(*node.inputs)
    lowest = np.array([-np.inf], np.float32)
    for added in node.graph.get_nodes():
        is_filling = added.name not in earlier and added.type == "ConstantOfShape"
        if is_filling and node.dtype(added.output[0]) == np.float32:
            added.set_attr("value", numpy_helper.from_array(lowest))
    is_empty = node.add("Equal", scores, lowest)
    return [boxes, node.add("Where", is_empty, node.number(0, like=scores), scores), classes, count]

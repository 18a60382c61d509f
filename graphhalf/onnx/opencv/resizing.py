"""What a Resize or an Upsample computes along each axis, and whether OpenCV computes the same."""

import math

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import node_message, run_node
from graphhalf.onnx.opencv.analysis.shape_rules import resize_targets
from graphhalf.onnx.opencv.analysis.sizes import Entry
from graphhalf.onnx.opencv.editor import Editor
from graphhalf.precision.floats import Array

_HALF_PIXEL = ("half_pixel", "pytorch_half_pixel", "tf_half_pixel_for_nn")
_LONGEST_AXIS = 2**13
_SAMPLE_SIZE = 8


def resize_mode(editor: Editor, node: ir.Node) -> tuple[str, str]:
    """Returns the interpolation and the mapping of coordinates, with the defaults filled in."""
    default = "half_pixel" if editor.opset >= 11 else "asymmetric"
    mode = node.attributes.get_string("mode") or "nearest"
    return mode, node.attributes.get_string("coordinate_transformation_mode") or default


def resized_axes(editor: Editor, node: ir.Node) -> list[int]:
    """Returns the axes along which the node changes anything."""
    shape, (scales, sizes) = editor.shape(node.inputs[0]), resize_targets(editor, node)
    if tuple(sizes) == shape:  # ONNX Runtime then copies, whatever the scales
        return []
    if scales:
        return [axis for axis, scale in enumerate(scales) if scale != 1]
    return [axis for axis, size in enumerate(sizes) if size != shape[axis]]


def interpolation_matrix(editor: Editor, node: ir.Node, axis: int) -> Array:
    """Returns the share of each input in each output along a fixed axis, as [output, input]."""
    scales, sizes = resize_targets(editor, node)
    size = editor.size(node.inputs[0], axis)
    return _measure(editor, node, size, sizes[axis], scales[axis] if scales else None)


def is_resized_correctly(editor: Editor, node: ir.Node) -> bool:
    """Returns False if it is known that some release of OpenCV refuses the node or misreads it."""
    shape, (scales, sizes) = editor.shape(node.inputs[0]), resize_targets(editor, node)
    mode, coordinates = resize_mode(editor, node)
    if len(shape) != 4 or mode == "cubic" or coordinates == "half_pixel_symmetric":
        return False
    if not all(editor.is_constant(value) for value in node.inputs[1:] if value):
        return False
    if resized_axes(editor, node)[:1] in ([0], [1]):
        return False
    for axis in (2, 3):
        old, new, scale = shape[axis], sizes[axis], scales[axis] if scales else None
        if not isinstance(old, int) and scale is not None and scale.is_integer():
            old, new = _SAMPLE_SIZE, _SAMPLE_SIZE * int(scale)  # every size is then treated alike
        if not (isinstance(old, int) and isinstance(new, int)):
            continue
        if mode == "nearest":
            picked = _measure(editor, node, old, new, scale).argmax(1)
            if not np.array_equal(picked, _nearest_in_opencv(coordinates, old, new)):
                return False
        elif not _is_linear_in_opencv(node, coordinates, old, new, scale):
            return False
    return True


def _nearest_in_opencv(coordinates: str, old: int, new: int) -> Array:
    """OpenCV 4 ignores `nearest_mode`, and takes its scale from the two sizes."""
    places = np.arange(new, dtype=np.float64)
    exact: Array
    if coordinates == "align_corners":
        exact = places * (old - 1) / max(new - 1, 1) + 0.5
    elif coordinates in _HALF_PIXEL:
        exact = (places + 0.5) * old / new
    else:
        exact = places * (1 / (new / old))
    return np.asarray(np.floor(exact).clip(0, old - 1))


def _is_linear_in_opencv(
    node: ir.Node, coordinates: str, old: int, new: int, scale: float | None
) -> bool:
    if old == 1 or (new < old and node.attributes.get_int("antialias")):
        return False  # OpenCV 5.0 reads beyond an axis of one pixel
    if coordinates == "tf_half_pixel_for_nn" or (coordinates == "pytorch_half_pixel" and new == 1):
        return False
    is_whole = scale is None or math.isclose(scale * old, new, rel_tol=1e-6)
    return is_whole or coordinates == "align_corners"


def _measure(editor: Editor, node: ir.Node, old: int, new: Entry, scale: float | None) -> Array:
    """Lets ONNX Runtime resize each unit vector, so that every attribute has its usual effect."""
    if old > _LONGEST_AXIS or resize_mode(editor, node)[1] == "tf_crop_and_resize":
        raise LookupError("it cannot be measured")
    # The last axis is doubled, since ONNX Runtime only copies a tensor whose shape stays.
    units = np.eye(old, dtype=np.float32).reshape(old, 1, old, 1)
    factors = np.array([1, 1, scale or 1, 2], np.float32)
    empty = np.zeros(0, np.float32) if editor.opset < 13 else None
    settings = {name: x for name, x in node.attributes.items() if name not in ("axes", "scales")}
    operands: list[Array | None] = [units, empty, factors]
    if editor.opset < 11:
        operands = [units, factors]
    elif scale is None:
        operands = [units, empty, empty, np.array([old, 1, new, 2], np.int64)]
    inputs = [None if each is None else ir.val("x") for each in operands]
    probe = ir.node("Resize", inputs, settings, outputs=[ir.val("y")])
    if not (results := run_node(node_message(probe), operands, max(editor.opset, 10))):
        raise LookupError("ONNX Runtime refuses it")
    return np.asarray(results[0][:, 0, :, 0].T)

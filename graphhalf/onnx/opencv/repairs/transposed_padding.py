"""OpenCV 4 needs a ConvTranspose's padding written out, and equal on the two sides of an axis."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.precision.floats import Array


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    get, rank = node.attributes.get_ints, editor.rank(node.inputs[1]) - 2
    added = np.array(get("output_padding") or [0] * rank)
    mode = node.attributes.get_string("auto_pad") or "NOTSET"
    is_implied = mode.startswith("SAME") or "output_shape" in node.attributes
    if is_implied:
        starts, ends = _implied_pads(editor, node, mode, added)
    else:
        starts, ends = np.reshape(get("pads") or [0] * 2 * rank, (2, rank))
    if starts.min() < 0 or (not is_implied and np.array_equal(starts, ends)):
        return False
    ends = ends - added
    even = np.minimum(starts, ends).clip(0)
    starts, ends = starts - even, ends - even
    if (-ends >= np.array(get("strides") or 1)).any():  # more than output_padding can add
        return False
    result = editor.add.like(
        node,
        *node.inputs,
        pads=even.tolist() * 2,
        output_padding=(-ends).clip(0).tolist() if ends.min() < 0 else None,
        auto_pad=None,
        output_shape=None,
    )
    if starts.any() or ends.max() > 0:
        stops = [-end if end > 0 else None for end in ends.tolist()]
        result = editor.add.slice(result, [*range(2, 2 + rank)], starts.tolist(), stops)
    return editor.replace(node, result)


def _implied_pads(editor: Editor, node: ir.Node, mode: str, added: Array) -> tuple[Array, Array]:
    get, lengths = node.attributes.get_ints, np.array(editor.fixed_shape(node.inputs[1])[2:])
    strides = np.array(get("strides") or 1)
    total = added + (lengths - 1) * np.array(get("dilations") or 1) + 1 - strides
    if wanted := get("output_shape"):
        sizes = [editor.size(node.inputs[0], 2 + axis) for axis in range(len(lengths))]
        total += strides * sizes - wanted[-len(lengths) :]
    elif total.min() < 0:
        raise LookupError("ONNX Runtime does not pad the output")
    cut = total.clip(0)
    starts = cut // 2 if mode == "SAME_UPPER" else cut - cut // 2
    return starts, total - starts


REPAIR = Repair(
    "transposed_padding",
    "padded evenly, and cropped afterwards",
    for_each_node(["ConvTranspose"], _rewrite),
)

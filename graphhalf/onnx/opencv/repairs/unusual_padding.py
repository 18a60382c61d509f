"""OpenCV 4 pads only with a constant, or by mirroring or repeating the border of an image."""

import math
from typing import Any

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_SHORT = 32


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, rank = editor.add, operand(node), editor.rank(node.inputs[0])
    mode, axes = node.attributes.get_string("mode") or "constant", editor.integers(node, "axes", 3)
    pads = np.zeros((2, rank), np.int64)
    pads[:, axes or slice(None)] = np.reshape(editor.integers(node, "pads", 1) or [], (2, -1))
    is_border = mode in ("edge", "reflect") and rank == 4 and not pads[:, :2].any()
    sizes = [size if isinstance(size, int) else math.inf for size in editor.shape(x)]
    is_native = mode == "constant" or (is_border and (pads <= sizes).all())
    if is_native and pads.min() >= 0 and len(node.inputs) < 4:
        return False
    if cut := np.flatnonzero(pads.min(0) < 0).tolist():
        starts, ends = pads[:, cut].clip(max=0).tolist()
        if mode == "wrap" or 0 in editor.shape(node.outputs[0]):
            return False
        x = add.slice(x, cut, [-start for start in starts], [end or None for end in ends])
    if not (pads := pads.clip(0)).any():
        return editor.replace(node, x)
    if not is_native:
        for axis in np.flatnonzero(pads.any(0)).tolist():
            x = _gathered(editor, x, axis, pads[:, axis].tolist(), mode)
        return editor.replace(node, x)
    if editor.opset < 11:
        return editor.replace(node, add.like(node, x, pads=pads.ravel().tolist()))
    return editor.replace(node, add.like(node, x, pads.ravel(), *filter(None, node.inputs[2:3])))


def _gathered(editor: Editor, x: ir.Value, axis: int, pads: list[int], mode: Any) -> ir.Value:
    """Only the borders are gathered, since indices for a whole signal would fill the file."""
    add, size = editor.add, editor.size(x, axis)
    places = np.pad(np.arange(size), pads, mode)
    if size <= sum(pads) + _SHORT:
        return add.gather(x, places, axis)
    before, _, after = np.split(places, [pads[0], pads[0] + size])
    parts = [add.gather(x, before, axis)] if before.size else []
    parts += [x, add.gather(x, after, axis)] if after.size else [x]
    return add.op("Concat", *parts, axis=axis)


REPAIR = Repair(
    "unusual_padding",
    "written with Slice, Gather or a plain Pad",
    for_each_node(["Pad"], _rewrite),
)

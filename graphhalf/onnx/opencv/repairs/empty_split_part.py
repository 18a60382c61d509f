"""OpenCV up to 5.0 cannot split off an empty part, even if nothing reads it."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, is_read, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    sizes = editor.integers(node, "split", 1) or []
    if 0 not in sizes or any(is_read(x) for x, n in zip(node.outputs, sizes, strict=True) if not n):
        return False
    axis, stops = node.attributes.get_int("axis") or 0, np.cumsum(sizes).tolist()
    parts = [
        editor.add.slice(operand(node), [axis], [stop - size], [stop]) if size else None
        for size, stop in zip(sizes, stops, strict=True)
    ]
    return editor.replace(node, *parts)


REPAIR = Repair(
    "empty_split_part", "written as a Slice for each other part", for_each_node(["Split"], _rewrite)
)

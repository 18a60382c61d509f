"""OpenCV 4 has no Trilu."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node

_LARGEST_MASK = 2**18


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, (offset,) = operand(node), editor.integers(node, "k", 1) or [0]
    rows, columns = editor.size(x, -2), editor.size(x, -1)
    if not 0 < rows * columns <= _LARGEST_MASK:
        return False
    diagonals = np.arange(columns) - np.arange(rows)[:, None]
    is_kept = diagonals >= offset if node.attributes.get_int("upper", 1) else diagonals <= offset
    return editor.replace(node, editor.add.op("Where", is_kept, x, 0.0))


REPAIR = Repair("triangle", "written as a Where", for_each_float_node(["Trilu"], _rewrite))

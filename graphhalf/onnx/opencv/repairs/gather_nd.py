"""OpenCV 4 has no GatherND, and OpenCV 5.0 has none for masks."""

import math

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if node.attributes.get_int("batch_dims"):
        return False
    x, indices = operand(node), editor.values(node.inputs[1])
    sizes = [editor.size(x, axis) for axis in range(indices.shape[-1])]
    places = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), sizes, mode="wrap")
    is_mask, rest = editor.dtype(x) == ir.DataType.BOOL, editor.shape(x)[len(sizes) :]
    x = editor.add.reshape(editor.add.cast(x) if is_mask else x, [1, math.prod(sizes), *rest])
    x = editor.add.gather(x, np.ravel(places), axis=1)
    x = editor.add.reshape(x, [*np.shape(places), *rest])
    return editor.replace(node, editor.add.op("Greater", x, 0.5) if is_mask else x)


REPAIR = Repair("gather_nd", "written as a Gather", for_each_node(["GatherND"], _rewrite))

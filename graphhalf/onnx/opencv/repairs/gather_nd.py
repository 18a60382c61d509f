"""OpenCV 4 has no GatherND, and OpenCV 5.0 has none for masks."""

import math

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import product
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.gathering import pick_places
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if node.attributes.get_int("batch_dims"):
        return False
    x, indices = operand(node), editor.values(node.inputs[1])
    sizes = [editor.size(x, axis) for axis in range(indices.shape[-1])]
    places = np.ravel_multi_index(tuple(np.moveaxis(indices, -1, 0)), sizes, mode="wrap")
    rest = editor.shape(x)[len(sizes) :]
    layout, shape = [1, math.prod(sizes), product(rest)], (*indices.shape[:-1], *rest)
    return editor.replace(node, pick_places(editor, x, layout, np.asarray(places), shape))


REPAIR = Repair("gather_nd", "written as a Gather", for_each_node(["GatherND"], _rewrite))

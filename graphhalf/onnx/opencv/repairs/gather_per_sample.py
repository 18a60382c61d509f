"""OpenCV 4 cannot count up to an open batch, as indices into a whole batch at once do."""

import math

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.batch_indices import batch_index
from graphhalf.onnx.opencv.analysis.sizes import product, quotient
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.gathering import pick_places
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if node.attributes.get_int("axis") or node.attributes.get_int("batch_dims"):
        return False
    if editor.is_constant(node.inputs[1]):  # whose values need not be read
        return False
    x, (batch, step, first) = operand(node), batch_index(editor, node.inputs[1])
    if batch is None:
        return False
    shape = editor.shape(x)
    if node.op_type == "Gather":
        indexed, length = 1, quotient(shape[0], batch)
        if not isinstance(length, int) or (step != length).any():
            return False
        places = first[0]
    else:
        indexed = first.shape[-1]
        sizes = [editor.size(x, axis) for axis in range(1, indexed)]
        is_own_sample = (step[..., 0] == 1).all() and not first[..., 0].any()
        if shape[0] != batch or not is_own_sample or step[..., 1:].any():
            return False
        length = math.prod(sizes)
        places = np.ravel_multi_index(tuple(np.moveaxis(first[0], -1, 0)), [1, *sizes])
    if places.min() < 0 or places.max() >= length:
        return False
    rest = shape[indexed:]
    layout, result = [batch, length, product(rest)], (batch, *np.shape(places), *rest)
    return editor.replace(node, pick_places(editor, x, layout, np.asarray(places), result))


REPAIR = Repair(
    "gather_per_sample",
    "it gathers from each sample by constant indices",
    for_each_node(["Gather", "GatherND"], _rewrite),
)

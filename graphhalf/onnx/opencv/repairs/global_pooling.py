"""OpenCV 4 does not see that the global pooling of an image of open size gives one pixel."""

import onnx_ir as ir

from graphhalf.onnx.building import Builder
from graphhalf.onnx.opencv.repairs.repair import Editor, Repair, for_each_node

_REDUCTIONS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if None not in (sizes := editor.sizes(node.inputs[0]))[2:]:
        return False
    node.op_type, axes = _REDUCTIONS[node.op_type], list(range(2, len(sizes)))
    if editor.opset < 18:
        node.attributes["axes"] = ir.AttrInt64s("axes", axes)
    else:
        node.resize_inputs(2)
        node.replace_input_with(1, Builder(editor.graph, node.name or "").constant(axes))
    return True


REPAIR = Repair("global_pooling", "written as a reduction", for_each_node(_REDUCTIONS, _rewrite))

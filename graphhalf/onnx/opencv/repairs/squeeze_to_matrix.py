"""OpenCV 4 fixes the batch at one in a Squeeze, such as follows a global pooling."""

import onnx_ir as ir

from graphhalf.onnx.opencv.repairs.repair import Editor, Repair, for_each_node
from graphhalf.onnx.values import stored_tensor


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    axes = stored_tensor(node.inputs[-1]) if node.inputs[1:] else None
    if axes is None or len(editor.sizes(node.outputs[0])) != 2 or axes.numpy().min(initial=2) < 2:
        return False
    node.op_type = "Flatten"
    node.resize_inputs(1)
    return True


REPAIR = Repair("squeeze_to_matrix", "written as a Flatten", for_each_node(["Squeeze"], _rewrite))

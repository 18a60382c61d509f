"""OpenCV takes `Mul(HardSigmoid(a), b)` for a HardSwish, if `beta` is written out."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    get, x = node.attributes.get_float, node.inputs[0]
    if get("beta") != 0.5 or np.float32(get("alpha", 0.2)) != np.float32(1 / 6):
        return False
    products = (reader for reader in node.outputs[0].consumers() if reader.op_type == "Mul")
    return any(x not in each.inputs for each in products) and set_attributes(node, beta=None)


REPAIR = Repair(
    "hard_sigmoid_gate", "its default beta is left out", for_each_node(["HardSigmoid"], _rewrite)
)

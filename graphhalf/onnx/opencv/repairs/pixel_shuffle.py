"""OpenCV 4.10 fixes every size in a DepthToSpace or a SpaceToDepth, and knows one mode less."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import is_fixed
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_ORDERS = {
    ("DepthToSpace", "DCR"): [0, 3, 4, 1, 5, 2],
    ("DepthToSpace", "CRD"): [0, 1, 4, 2, 5, 3],
    ("SpaceToDepth", "DCR"): [0, 3, 5, 1, 2, 4],
    ("SpaceToDepth", "CRD"): [0, 1, 3, 5, 2, 4],
}


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, block = editor.add, operand(node), node.attributes["blocksize"].as_int()
    kind = node.op_type, node.attributes.get_string("mode") or "DCR"
    if is_fixed(editor.shape(x)) and kind != ("SpaceToDepth", "CRD"):
        return False
    batch = editor.shape(x)[0]
    channels, rows, columns = (editor.size(x, axis) for axis in (1, 2, 3))
    if node.op_type == "SpaceToDepth":
        parts = [channels, rows // block, block, columns // block, block]
    elif kind[1] == "DCR":
        parts = [block, block, channels // block**2, rows, columns]
    else:
        parts = [channels // block**2, block, block, rows, columns]
    moved = add.op("Transpose", add.reshape(x, [batch, *parts]), perm=_ORDERS[kind])
    return editor.replace(node, add.reshape(moved, editor.shape(node.outputs[0])))


REPAIR = Repair(
    "pixel_shuffle",
    "written with Reshape and Transpose",
    for_each_node(["DepthToSpace", "SpaceToDepth"], _rewrite),
)

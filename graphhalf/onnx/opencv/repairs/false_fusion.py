"""OpenCV replaces some runs of nodes by one layer, without checking that it computes the same."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, source
from graphhalf.onnx.opencv.patterns import FUSIONS, looks_like
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    is_changed = False
    for fusion in FUSIONS:
        if not looks_like(fusion.shape, node.outputs[0]) or fusion.is_correct(editor, node):
            continue
        inner_ops = [part[0] for part in fusion.shape[1:] if isinstance(part, tuple)]
        for position, value in enumerate(node.inputs):
            if source(value, inner_ops[-1]):
                is_changed = editor.shield(node, position)
    return is_changed


REPAIR = Repair(
    "false_fusion",
    "an Identity keeps OpenCV from taking it for another layer",
    for_each_node({fusion.shape[0] for fusion in FUSIONS}, _rewrite),
)

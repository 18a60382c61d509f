"""OpenCV 4 has no If. PyTorch writes one where a size decides the rank, as in `squeeze`."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.inlining import inline_nodes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.onnx.values import stored_tensor


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    is_true = editor.values(node.inputs[0]).item()
    branch = node.attributes["then_branch" if is_true else "else_branch"].as_graph()
    values: dict[ir.Value | None, ir.Value | None] = {}
    for name, value in branch.initializers.items():
        if (tensor := stored_tensor(value)) is None:
            return False
        values[value] = editor.add.stored(tensor, name)
    inline_nodes(editor, branch, values)
    editor.replace(node, *(values.get(value, value) for value in branch.outputs))
    for each in node.attributes.values():
        for inner in each.as_graph().all_nodes():
            for position in range(len(inner.inputs)):
                editor.set_input(inner, position, None)
    return True


REPAIR = Repair(
    "constant_branch",
    "replaced by the branch that always runs",
    for_each_node(["If"], _rewrite, is_revealing=True),
)

"""OpenCV does not look into the functions that a model defines for itself."""

from collections.abc import Iterator

import onnx_ir as ir
from onnx_ir.passes.common import InlinePass

from graphhalf.onnx.opencv.editor import Editor, label_of
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.values import stored_tensor


def _apply(editor: Editor) -> Iterator[str]:
    functions = editor.model.functions
    calls = [node for node in editor.graph if functions and node.op_identifier() in functions]
    if not calls or not _can_be_inlined(editor.model):
        return
    labels = [*map(label_of, calls)]
    InlinePass()(editor.model)
    _merge_constants(editor.graph)
    editor.forget()
    yield from labels


def _can_be_inlined(model: ir.Model) -> bool:
    """Tries it on a copy, since the pass can stop halfway, as for a function of another opset."""
    try:
        InlinePass()(model.clone())
    except (ValueError, RuntimeError, ir.passes.InvariantError):
        return False
    return True


def _merge_constants(graph: ir.Graph) -> None:
    """Keeps one copy of each weight of a function that was called several times."""
    first: dict[int, ir.Value] = {}
    for node in [node for node in graph if node.op_type == "Constant"]:
        (value,) = node.outputs
        if (tensor := stored_tensor(value)) is None or value.is_graph_output():
            continue
        if (kept := first.setdefault(id(tensor), value)) is not value:
            value.replace_all_uses_with(kept)
            graph.remove(node, safe=True)


REPAIR = Repair("local_function", "replaced by the body of its function", _apply)

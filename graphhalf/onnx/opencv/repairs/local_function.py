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
    if not calls:
        return
    own = editor.model.opset_imports
    versions = (pair for each in functions.values() for pair in each.opset_imports.items())
    if any(own.get(domain, version) != version for domain, version in versions):
        return
    labels = [*map(label_of, calls)]
    InlinePass()(editor.model)
    _merge_constants(editor.graph)
    editor.forget()
    yield from labels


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

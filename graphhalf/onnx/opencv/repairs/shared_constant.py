"""OpenCV 4 turns a constant into a layer for some readers, which spoils it for the later ones."""

from collections.abc import Hashable, Iterator

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, label_of
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.values import stored_tensor

_SHARING = frozenset(
    (
        *("Add", "Div", "Equal", "Greater", "GreaterOrEqual", "InstanceNormalization", "Less"),
        *("LessOrEqual", "Max", "Min", "Mod", "Mul", "Pow", "Sub", "Sum", "Where"),
    )
)
"""These readers make a layer of the constant, or use the one that is there."""
_ALONE = ("Concat", "Einsum", "GatherElements")
"""These make a layer even if there is one."""
_NO_LAYER = "no layer"
_LARGEST_COPY_BYTES = 2**16


def _apply(editor: Editor) -> Iterator[str]:
    layers: dict[ir.Value, Hashable] = {}
    copies: dict[tuple[ir.Value, Hashable], ir.Value] = {}
    for node in list(editor.graph):
        for position, value in enumerate(node.inputs):
            if value is None or not _can_be_spoiled(editor, node, value):
                continue
            need = _need(node, position)
            if need != _NO_LAYER:
                layers.setdefault(value, need)
            if layers.get(value, need) == need:
                continue
            if (value, need) not in copies:
                editor.add.begin(node, label_of(node))
                copies[value, need] = editor.add.constant(editor.values(value))
            node.replace_input_with(position, copies[value, need])
            yield label_of(node)


def _can_be_spoiled(editor: Editor, reader: ir.Node, value: ir.Value) -> bool:
    tensor, result = stored_tensor(value), reader.outputs[0]
    if tensor is None or tensor.nbytes > _LARGEST_COPY_BYTES or reader.op_type == "Clip":
        return False
    is_layer = not (editor.is_constant(result) or editor.is_from_shapes(result))
    return is_layer and editor.is_constant(value)


def _need(node: ir.Node, position: int) -> Hashable:
    """Returns a key that is equal for the readers that can share a constant."""
    op = node.op_type
    is_reordered = op == "LSTM" and position in (1, 2)  # in place
    if op in _ALONE or is_reordered or (op, position) == ("MatMul", 0):
        return node, position
    if (op, position) == ("Gather", 1):
        return "indices"
    return "layer" if op in _SHARING or op == "Gather" else _NO_LAYER


REPAIR = Repair("shared_constant", "it has its own copy of a constant", _apply)

"""OpenCV 4 turns a constant into a layer for some readers, which spoils it for the others."""

from collections.abc import Iterator

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, label_of
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.values import stored_tensor

_SHARING = frozenset(
    (
        *("Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max"),
        *("Min", "Mod", "Mul", "Pow", "Sub", "Sum", "Where"),
    )
)
"""These readers make a layer of the constant, and use one that is there already."""
_ALONE = ("Concat", "Einsum", "GatherElements", "LSTM")
"""These make a layer even if there is one, or reorder the constant in place."""
_PAYLOAD = ("Conv", "ConvTranspose", "Gemm", "MatMul", "Pad", "Reshape", "Resize", "Slice", "Split")
"""These fail if a constant of theirs is a layer."""
_LARGEST_COPY_BYTES = 2**16


def _apply(editor: Editor) -> Iterator[str]:
    nodes = editor.nodes(["Constant"])
    for value in [*editor.graph.initializers.values(), *(node.outputs[0] for node in nodes)]:
        tensor = stored_tensor(value)
        if tensor is None or tensor.nbytes > _LARGEST_COPY_BYTES or len(value.uses()) < 2:
            continue
        if not editor.is_constant(value):
            continue
        uses = [use for use in value.uses() if _is_layer(editor, use.node)]
        kinds = [_kind(use.node, use.idx) for use in uses]
        if len(set(kinds) - {None}) < 2:
            continue
        copies = {next(filter(None, kinds)): value}
        for (node, position), kind in zip(uses, kinds, strict=True):
            if kind is not None and copies.get(kind) is not value:
                editor.add.begin(node, label_of(node))
                if kind not in copies:
                    copies[kind] = editor.add.constant(editor.values(value))
                node.replace_input_with(position, copies[kind])
                yield label_of(node)


def _is_layer(editor: Editor, node: ir.Node) -> bool:
    result = node.outputs[0]
    return node.graph is editor.graph and not (
        editor.is_constant(result) or editor.is_from_shapes(result)
    )


def _kind(node: ir.Node, position: int) -> object:
    """Returns a key that is equal for readers that can share, or None if this one always can."""
    op = node.op_type
    if (op in _ALONE and (op != "LSTM" or position in (1, 2))) or (op, position) == ("MatMul", 0):
        return node, position
    if op in _SHARING:
        return "layer"
    if op == "Gather":
        return "indices" if position else "layer"
    is_payload = op in _PAYLOAD or op in ("Squeeze", "Unsqueeze") or op.startswith("Reduce")
    return "payload" if is_payload else None


REPAIR = Repair("shared_constant", "it has its own copy of a constant", _apply)

"""OpenCV 5 cannot run most layers in float16. The weights stay float16, each behind a Cast."""

from collections.abc import Iterator

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import has_subgraph
from graphhalf.onnx.opencv.editor import Editor, is_read, label_of, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair

_HALF, _FLOAT = ir.DataType.FLOAT16, ir.DataType.FLOAT
_NO_ARITHMETIC = ("BitCast", "Cast", "Constant")


def _apply(editor: Editor) -> Iterator[str]:
    if not _mentions_float16(editor):
        return
    nodes = list(editor.graph)
    values = [*editor.graph.inputs, *editor.graph.initializers.values()]
    values += (value for node in nodes for value in node.outputs)
    halves = dict.fromkeys(value for value in values if editor.dtype(value) == _HALF)
    layers = [
        node
        for node in nodes
        if node.op_type not in _NO_ARITHMETIC
        and any(value in halves for value in node.inputs)
        and not editor.is_constant(node.outputs[0])
    ]
    if not layers or not all(_is_understood(editor, node) for node in nodes):
        return
    for value in halves:
        node = value.producer()
        if node is None or node.op_type == "Constant":
            _widen_for_readers(editor, value)
        else:
            _compute_in_float32(editor, node, value)
    editor.forget()
    for node in editor.nodes(["Cast"]):
        editor.attempt(node, _drop_idle_cast)
    yield from map(label_of, layers)


def _mentions_float16(editor: Editor) -> bool:
    """Spares a model without float16 the inference of every type."""
    stored = (*editor.graph.initializers.values(), *editor.graph.inputs)
    casts = (node.attributes.get_int("to") for node in editor.nodes(["Cast"]))
    return _HALF in casts or any(editor.dtype(value) == _HALF for value in stored)


def _is_understood(editor: Editor, node: ir.Node) -> bool:
    """A value whose type is unknown might stay float16, and then no longer fit its readers."""
    is_typed = all(editor.dtype(value) is not None for value in node.outputs if is_read(value))
    return is_typed and not node.domain and not has_subgraph(node) and node.op_type != "BitCast"


def _widen_for_readers(editor: Editor, value: ir.Value) -> None:
    uses, producer = [use for use in value.uses() if use.node.op_type != "Cast"], value.producer()
    if uses:
        editor.add.begin(editor.graph[0], value.name or "")
        wide = editor.add.op("Cast", value, to=_FLOAT.value)
        if producer is not None:
            cast = wide.producer()
            assert cast is not None
            editor.graph.insert_after(producer, cast)
        for node, position in uses:
            node.replace_input_with(position, wide)


def _compute_in_float32(editor: Editor, node: ir.Node, value: ir.Value) -> None:
    for setting in ("to", "dtype", "output_dtype"):
        if node.attributes.get_int(setting) == _HALF:
            set_attributes(node, **{setting: _FLOAT.value})
    if node.op_type == "ConstantOfShape":
        fill = node.attributes["value"].as_tensor().numpy()
        node.attributes["value"] = ir.AttrTensor("value", ir.tensor(fill.astype(np.float32)))
    if value.is_graph_output():
        editor.add.begin(None, label_of(node))
        narrow = editor.add.op("Cast", value, to=_HALF.value)
        name = value.name
        value.name = editor.add.new_name(f"{name}/float32")
        narrow.name, narrow.type, narrow.shape = name, ir.TensorType(_HALF), value.shape
        editor.graph.outputs[:] = [narrow if x is value else x for x in editor.graph.outputs]
    value.type = ir.TensorType(_FLOAT)


def _drop_idle_cast(editor: Editor, node: ir.Node) -> bool:
    x, result = node.inputs[0], node.outputs[0]
    is_idle = editor.is_float32(x) and editor.is_float32(result) and not result.is_graph_output()
    return is_idle and editor.replace(node, x)


REPAIR = Repair("float16_arithmetic", "computed in float32", _apply, is_exact=False)

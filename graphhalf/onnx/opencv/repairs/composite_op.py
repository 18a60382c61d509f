"""OpenCV 4 lacks the newer ops that the standard itself defines by older ones."""

from collections.abc import Mapping
from typing import Any

import onnx
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import node_message
from graphhalf.onnx.opencv.analysis.node_inference import TensorType, type_message
from graphhalf.onnx.opencv.analysis.shape_rules import input_at
from graphhalf.onnx.opencv.analysis.sizes import is_fixed
from graphhalf.onnx.opencv.editor import Editor, is_read
from graphhalf.onnx.opencv.inlining import inline_nodes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_OPS = (
    *("Attention", "CenterCropPad", "LayerNormalization", "MeanVarianceNormalization"),
    *("RMSNormalization", "RotaryEmbedding", "Swish"),
)


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if not editor.is_float32(node.inputs[0]) or not _gains_from_it(editor, node):
        return False
    schema = onnx.defs.get_schema(node.op_type, editor.opset)
    definition = _definition(editor, node, schema)
    outputs = list(definition.output)
    del definition.output[:]  # it lists even the optional outputs that it does not compute
    function = ir.serde.deserialize_function(definition)
    defaults = (each.default_value for each in schema.attributes.values())
    settings = {x.name: ir.serde.deserialize_attribute(x) for x in defaults if x.name}
    settings.update(node.attributes)
    for inner in function:
        _resolve_references(inner, settings)
    values: dict[ir.Value | None, ir.Value | None] = {
        value: input_at(node, position) for position, value in enumerate(function.inputs)
    }
    inline_nodes(editor, function, values)
    by_name = {old.name: new for old, new in values.items() if old is not None}
    return editor.replace(node, *map(by_name.get, outputs))


def _gains_from_it(editor: Editor, node: ir.Node) -> bool:
    if node.op_type == "LayerNormalization":  # OpenCV 4 has only its first output
        return any(map(is_read, node.outputs[1:]))
    if node.op_type == "Swish":  # OpenCV ignores its factor
        return node.attributes.get_float("alpha", 1.0) != 1
    if node.op_type == "RMSNormalization":
        return True
    if any(map(is_read, node.outputs[3:])):  # ONNX Runtime masks Attention's scores its own way
        return False
    return is_fixed(editor.shape(node.inputs[0])[1:])  # else OpenCV 4 still could not run it


def _definition(editor: Editor, node: ir.Node, schema: Any) -> onnx.FunctionProto:
    """Returns the newest definition of the op that the model's opset can hold."""
    if schema.has_function:
        version = max(n for n in schema.function_opset_versions if n <= editor.opset)
        return onnx.FunctionProto.FromString(schema.get_function_with_opset_version(version))
    version = max(n for n in schema.context_dependent_function_opset_versions if n <= editor.opset)
    types = [
        type_message(TensorType(editor.dtype(x), editor.shape(x))) if x else onnx.TypeProto()
        for x in node.inputs
    ]
    data = schema.get_context_dependent_function_with_opset_version(
        version, node_message(node).SerializeToString(), [x.SerializeToString() for x in types]
    )
    return onnx.FunctionProto.FromString(data)


def _resolve_references(node: ir.Node, settings: Mapping[str, ir.Attr]) -> None:
    for name, attribute in list(node.attributes.items()):
        if not attribute.is_ref():
            continue
        del node.attributes[name]
        if (given := settings.get(attribute.ref_attr_name or "")) is not None:
            node.attributes[name] = ir.Attr(name, given.type, given.value)


REPAIR = Repair(
    "composite_op",
    "replaced by its definition in older ops",
    for_each_node(_OPS, _rewrite, is_revealing=True),
)

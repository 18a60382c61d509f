"""Raising a model of opset 9 or 10 to opset 11, without touching its weights.

onnx.version_converter would need the whole model as one message, and renames its values.
"""

import numpy as np
import onnx
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import has_subgraph
from graphhalf.onnx.opencv.editor import Editor, is_read, set_attributes

_SETTINGS_AS_INPUTS = {
    "Clip": ("min", "max"),
    "Pad": ("pads", "value"),
    "Slice": ("starts", "ends", "axes"),
    "TopK": ("k",),
}
_RESIZES = ("Resize", "Upsample")


def raise_opset_to_11(editor: Editor) -> bool:
    """Rewrites each node whose syntax has changed. Returns False if the model has to stay."""
    if editor.opset not in (9, 10) or editor.model.functions:
        return False
    if not all(_can_be_raised(editor, node) for node in editor.graph):
        return False
    for node in editor.nodes([*_SETTINGS_AS_INPUTS, *_RESIZES, "Scatter"]):
        editor.attempt(node, _raise)
    editor.model.opset_imports[""] = 11
    editor.forget()
    return True


def _can_be_raised(editor: Editor, node: ir.Node) -> bool:
    if node.op_type in ("Clip", "Pad"):
        return editor.is_float32(node.inputs[0])
    if node.op_type == "Dropout":  # whose mask changes its type
        return not any(map(is_read, node.outputs[1:]))
    if node.op_type == "Resize" and node.attributes.get_string("mode", "nearest") == "nearest":
        # It rounds up where it shrinks an axis, and down where it enlarges one.
        return editor.is_constant(node.inputs[1]) and editor.values(node.inputs[1]).min() >= 1
    is_known = bool(node.domain) or onnx.defs.has(node.op_type, editor.opset)
    return is_known and not has_subgraph(node)


def _raise(editor: Editor, node: ir.Node) -> bool:
    if node.op_type == "Scatter":
        node.op_type = "ScatterElements"
    elif node.op_type in _RESIZES:
        node.op_type = "Resize"
        editor.set_input(node, 2, node.inputs[1])
        editor.set_input(node, 1, editor.add.constant(np.zeros(0, np.float32)))
        set_attributes(node, coordinate_transformation_mode="asymmetric", nearest_mode="floor")
    for position, name in enumerate(_SETTINGS_AS_INPUTS.get(node.op_type, ()), 1):
        if (setting := node.attributes.pop(name, None)) is not None:
            is_float = setting.type == ir.AttributeType.FLOAT
            values = setting.value if is_float else np.ravel(setting.value).tolist()
            editor.set_input(node, position, editor.add.constant(values))
    return True

"""OpenCV 4 fixes the target of an Expand, so a class token or a mask cannot follow the batch."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import is_fixed
from graphhalf.onnx.opencv.editor import Editor, full_op, operand
from graphhalf.onnx.opencv.open_sizes import zeros_along
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node

_BROADCASTING = ("Add", "Div", "Max", "Min", "Mul", "Sub", "Where")
_MOVING = ("Cast", "Expand", "Identity", "Reshape", "Slice", "Split", "Transpose", "Unsqueeze")
_LARGEST_EXACT_INTEGER = 2**24


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    result, target = node.outputs[0], node.inputs[-1]
    shape, dtype = editor.shape(result), editor.dtype(result)
    if is_fixed(shape) or target is None or dtype is None or _is_first_state(result):
        return False
    if not (editor.is_constant(target) or editor.is_from_shapes(target)):
        return False
    x = _repeated_value(editor, node)
    own = (1,) * (len(shape) - editor.rank(x)) + editor.shape(x)
    axes = [axis for axis, size in enumerate(shape) if own[axis] != size]
    if any(own[axis] != 1 for axis in axes):
        return False
    if editor.rank(x) == len(shape) and (not axes or _is_broadcast_anyway(editor, result)):
        return editor.replace(node, x)
    if not _survives_float32(editor, x):
        return False
    if editor.is_constant(x) and not editor.is_float32(x):
        x = editor.add.constant(editor.values(x).astype(np.float32))
    parts = [editor.add.cast(x)]
    for axis in axes:
        if isinstance(size := shape[axis], int):
            sizes = [size if n == axis else 1 for n in range(len(shape))]
            parts.append(editor.add.constant(np.zeros(sizes, np.float32)))
        else:
            parts.append(zeros_along(editor, target, shape, axis))
    return editor.replace(node, _as_type(editor, editor.add.combine("Add", parts), dtype))


def _repeated_value(editor: Editor, node: ir.Node) -> ir.Value:
    if node.op_type != "ConstantOfShape":
        return operand(node)
    fill = node.attributes.get_tensor("value")
    return editor.add.constant(0.0 if fill is None else fill.numpy().reshape(()))


def _is_first_state(value: ir.Value) -> bool:
    """OpenCV 4 needs a recurrent layer's first state as a constant, for a batch of one."""
    readers = list(value.consumers())
    for node in readers:  # grows as it goes
        if node.op_type in _MOVING:
            readers += (later for result in node.outputs for later in result.consumers())
    return any(node.op_type in ("GRU", "LSTM") for node in readers)


def _is_broadcast_anyway(editor: Editor, value: ir.Value) -> bool:
    def has_whole_operand(node: ir.Node) -> bool:
        others = (x for x in node.inputs if x is not value)
        return any(editor.shape(x) == editor.shape(value) for x in others)

    return not value.is_graph_output() and all(
        node.graph is editor.graph and full_op(node) in _BROADCASTING and has_whole_operand(node)
        for node in value.consumers()
    )


def _survives_float32(editor: Editor, x: ir.Value) -> bool:
    if (dtype := editor.dtype(x)) in (ir.DataType.FLOAT, ir.DataType.BOOL):
        return True
    is_integer = dtype is not None and dtype.is_integer()
    return is_integer and bool((np.abs(editor.values(x) * 1.0) <= _LARGEST_EXACT_INTEGER).all())


def _as_type(editor: Editor, x: ir.Value, dtype: ir.DataType) -> ir.Value:
    if dtype == ir.DataType.BOOL:
        return editor.add.op("Greater", x, 0.5)
    return editor.add.cast(editor.add.op("Floor", x), dtype) if dtype.is_integer() else x


REPAIR = Repair(
    "open_expansion",
    "expanded to its open sizes by broadcasting",
    for_each_node(["ConstantOfShape", "Expand", "Tile"], _rewrite),
)

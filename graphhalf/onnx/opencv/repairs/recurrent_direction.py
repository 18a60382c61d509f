"""OpenCV 4 runs a GRU only forwards, with all its inputs given. Up to 5.0, an LSTM that runs only
backwards gives the wrong last state."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.shape_rules import input_at
from graphhalf.onnx.opencv.editor import Editor, is_read, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    direction = node.attributes.get_string("direction") or "forward"
    is_unusual = any(name in node.attributes for name in ("activations", "clip"))
    if is_unusual or node.attributes.get_int("layout") or input_at(node, 4) or input_at(node, 7):
        return False
    if node.op_type == "LSTM":
        is_correct = direction != "reverse"
    elif node.attributes.get_int("linear_before_reset"):
        is_whole = input_at(node, 3) is not None and input_at(node, 5) is not None
        is_correct = direction == "forward" and is_whole and not any(map(is_read, node.outputs[1:]))
    else:
        return False  # OpenCV 4 computes only the other kind, so it had better refuse this one
    if is_correct:
        return False
    passes = [
        _run_forwards(editor, node, n, is_reversed=direction == "reverse" or n == 1)
        for n in range(2 if direction == "bidirectional" else 1)
    ]
    results = [
        editor.add.op("Concat", *parts, axis=int(n == 0)) if len(parts) > 1 else parts[0]
        for n, parts in enumerate(zip(*passes, strict=True))
    ]
    return editor.replace(node, *results)


def _run_forwards(editor: Editor, node: ir.Node, number: int, is_reversed: bool) -> list[ir.Value]:
    """Adds one direction of the layer as a forward layer, and returns its outputs."""
    add, x = editor.add, operand(node)
    steps, batch, _ = editor.shape(x)
    hidden = editor.size(node.inputs[2], 2)
    if is_reversed:
        x = add.gather(x, np.arange(editor.size(x, 0))[::-1], axis=0)
    inputs = [x, *(_own_part(editor, value, number) for value in node.inputs[1:])]
    if node.op_type == "GRU":
        inputs = [*inputs, None, None, None][:6]
        inputs[3] = inputs[3] or add.constant(np.zeros((1, 6 * hidden), np.float32))
        inputs[5] = inputs[5] or add.constant(np.zeros((1, editor.size(x, 1), hidden), np.float32))
    settings = {name: x for name, x in node.attributes.items() if name != "direction"}
    outputs = list(add.node(node.op_type, inputs, max(len(node.outputs), 2), **settings).outputs)
    if node.op_type == "GRU":
        last = add.slice(outputs[0], [0], [steps - 1 if isinstance(steps, int) else -1], [None])
        outputs[1] = add.reshape(last, [1, batch, hidden])
    if is_reversed:
        outputs[0] = add.gather(outputs[0], np.arange(editor.size(x, 0))[::-1], axis=0)
    return outputs


def _own_part(editor: Editor, value: ir.Value | None, number: int) -> ir.Value | None:
    if value is None or editor.size(value, 0) == 1:
        return value
    return editor.add.slice(value, [0], [number], [number + 1])


REPAIR = Repair(
    "recurrent_direction",
    "it runs forwards, once for each direction",
    for_each_float_node(["GRU", "LSTM"], _rewrite),
)

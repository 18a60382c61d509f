"""OpenCV 4 computes few ops on constants, and takes their vectors and integers for other things.

Each constant that a layer reads is computed here, by ONNX Runtime, and stored. A shape counts as a
constant wherever its sizes are fixed.
"""

import math
from collections.abc import Iterator
from functools import partial

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, label_of, operand, source
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.shapes import fed_inputs, sizes_of
from graphhalf.onnx.storage.forms import read_stored
from graphhalf.onnx.values import stored_tensor

_FREE_BYTES = 2**12
"""A result of this size takes about as much room as the nodes that compute it."""
_LEAST_GROWTH_BYTES, _GROWTH_SHARE = 2**18, 0.1
_SMALLEST_WEIGHT = 17
_REPEATING = ("ConstantOfShape", "Expand", "Tile")
_NARROW = (ir.DataType.FLOAT16, ir.DataType.INT8)


class _Allowance:
    """The bytes by which the larger results may still make the file grow."""

    def __init__(self, editor: Editor) -> None:
        stored = (stored_tensor(value) for value in editor.graph.initializers.values())
        total = sum(tensor.nbytes for tensor in stored if tensor is not None)
        self._editor, self._seen = editor, set[ir.Value]()
        self._bytes = max(_LEAST_GROWTH_BYTES, _GROWTH_SHARE * total)

    def take(self, node: ir.Node, value: ir.Value) -> bool:
        """Returns True if there is room for the node's result, and counts it."""
        dtype = self._editor.dtype(value)
        assert dtype is not None
        size = math.prod(self._editor.fixed_shape(value)) * dtype.itemsize
        if size <= _FREE_BYTES:
            return True
        if node.op_type in _REPEATING:
            return False
        self._add_freed_bytes(value)
        if size > self._bytes:
            return False
        self._bytes -= size
        return True

    def _add_freed_bytes(self, result: ir.Value) -> None:
        waiting = [result]
        while waiting:
            if (value := waiting.pop()) in self._seen:
                continue
            self._seen.add(value)
            if (tensor := stored_tensor(value)) is not None:
                if not _is_read_by_layer(self._editor, value):
                    self._bytes += max(tensor.nbytes, 4 * tensor.size)
            elif (node := value.producer()) and node.op_type not in ("Shape", "Size"):
                waiting += filter(None, node.inputs)


def _apply(editor: Editor) -> Iterator[str]:
    outputs = (value for node in editor.graph for value in node.outputs)
    waiting = [x for x in outputs if editor.is_constant(x) and _is_read_by_layer(editor, x)]
    allowance, seen = _Allowance(editor), set[ir.Value]()
    for value in waiting:  # grows as it goes
        node = value.producer()
        if value in seen or node is None or node.graph is None or _runs_as_it_is(editor, value):
            continue
        seen.add(value)
        label = label_of(node)
        if editor.attempt(node, partial(_fold, value=value, allowance=allowance)):
            yield label
        else:
            waiting += (x for x in node.inputs if x and editor.is_constant(x))


def _fold(editor: Editor, node: ir.Node, value: ir.Value, allowance: _Allowance) -> bool:
    if value.is_graph_output() or not allowance.take(node, value):
        return False
    editor.replace_value(value, editor.add.constant(editor.values(value)))
    return True


def _is_read_by_layer(editor: Editor, value: ir.Value) -> bool:
    """Arithmetic on open sizes is no layer. It stays whole, as OpenCV knows some by its pattern."""
    results = (node.outputs[0] for node in value.consumers() if node.graph is editor.graph)
    return any(not (editor.is_constant(x) or editor.is_from_shapes(x)) for x in results)


def _runs_as_it_is(editor: Editor, value: ir.Value) -> bool:
    """Returns True for a stored constant, and for a weight that is only decoded or moved."""
    node = value.producer()
    if node is None or stored_tensor(value) is not None or _is_decoded(editor, value):
        return True
    if not editor.is_float32(value):
        return False
    if node.op_type == "Identity":  # after which OpenCV 4 takes a vector for a column
        readers = {reader.op_type for reader in value.consumers()}
        layers = {"BatchNormalization", "Conv", "ConvTranspose", "LayerNormalization", "PRelu"}
        is_moved = editor.rank(value) > 1 or readers <= layers
    elif node.op_type == "Reshape":
        is_moved = stored_tensor(node.inputs[1]) is not None and editor.rank(value) > 1
        is_moved = is_moved and (
            _has_fixed_inputs(editor) or min(editor.values(node.inputs[1])) > 0
        )
    else:
        is_moved = node.op_type == "Transpose" and "perm" in node.attributes
    return is_moved and _runs_as_it_is(editor, operand(node))


def _has_fixed_inputs(editor: Editor) -> bool:
    return all(None not in sizes_of(value) for value in fed_inputs(editor.graph))


def _is_decoded(editor: Editor, value: ir.Value) -> bool:
    if editor.dtype(value) == ir.DataType.BOOL:
        return (cast := source(value, "Cast")) is not None and _is_widened(cast.inputs[0])
    if math.prod(editor.fixed_shape(value)) < _SMALLEST_WEIGHT:
        return False
    if read_stored(value) is not None or source(value, "DequantizeLinear"):
        return True
    for op in ("Mul", "Add"):  # levels with a zero point
        if (node := source(value, op)) and stored_tensor(node.inputs[1]) is not None:
            value = operand(node)
    return _is_widened(value)


def _is_widened(value: ir.Value | None) -> bool:
    cast = source(value, "Cast")
    if cast is None or cast.attributes.get_int("to") != ir.DataType.FLOAT:
        return False
    return (tensor := stored_tensor(cast.inputs[0])) is not None and tensor.dtype in _NARROW


REPAIR = Repair("constant_folding", "computed from constants and fixed sizes, and stored", _apply)

"""Computing the outputs of one node from arrays."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import onnx
import onnx_ir as ir

from graphhalf.precision.floats import Array
from graphhalf.support.optional import require

_FATAL_ONLY = 4
_IR_VERSION = 8
Settings = Mapping[str, Any]


def settings_of(node: ir.Node) -> dict[str, Any]:
    """Returns the value of each of the node's attributes."""
    return {name: attribute.value for name, attribute in node.attributes.items()}


def node_message(node: ir.Node) -> onnx.NodeProto:
    """Returns the node as a message, with inputs named i0, i1... and outputs o0, o1..."""
    inputs = ["" if value is None else f"i{n}" for n, value in enumerate(node.inputs)]
    outputs = [f"o{n}" if value.name else "" for n, value in enumerate(node.outputs)]
    message = onnx.NodeProto(op_type=node.op_type, input=inputs, output=outputs)
    message.attribute.extend(map(ir.serde.serialize_attribute, node.attributes.values()))
    return message


def evaluate(node: ir.Node, operands: Sequence[Array | None], opset: int) -> list[Array] | None:
    """Returns the node's outputs, or None if they cannot be computed."""
    if move := MOVES.get(node.op_type):
        return [np.asarray(move(settings_of(node), *operands))]
    arrays = [x for x in operands if x is not None]
    if (function := _ARITHMETIC.get(node.op_type)) and all(x.dtype == np.int64 for x in arrays):
        with np.errstate(all="ignore"):
            return [np.asarray(function(*arrays))]
    return run_node(node_message(node), operands, opset)


def run_node(
    message: onnx.NodeProto, operands: Sequence[Array | None], opset: int
) -> list[Array] | None:
    """Runs a node from `node_message` in ONNX Runtime. Returns None if that refuses it."""
    feed = {f"i{n}": np.array(x, order="C") for n, x in enumerate(operands) if x is not None}
    helper, runtime = onnx.helper, require("onnxruntime", "Repairing an ONNX model")
    inputs = [
        helper.make_tensor_value_info(name, helper.np_dtype_to_tensor_dtype(x.dtype), x.shape)
        for name, x in feed.items()
    ]
    outputs = [helper.make_empty_tensor_value_info(name) for name in message.output if name]
    model = helper.make_model(
        helper.make_graph([message], "node", inputs, outputs),
        opset_imports=[helper.make_opsetid("", opset)],
        ir_version=_IR_VERSION,
    )
    options = runtime.SessionOptions()
    options.log_severity_level, options.intra_op_num_threads = _FATAL_ONLY, 1
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    try:
        data = model.SerializeToString()
        results = runtime.InferenceSession(data, options, ["CPUExecutionProvider"]).run(None, feed)
    except Exception:  # its errors share no narrower class
        return None
    is_complete = len(results) == len(message.output)
    return results if is_complete and all(isinstance(x, np.ndarray) for x in results) else None


def python_slice(start: int, stop: int, step: int, size: int) -> slice:
    """Returns what ONNX's Slice takes from an axis. Python differs going backwards."""
    return slice(max(start, -size), stop, step)


def _axes(settings: Settings, given: Array | None) -> tuple[int, ...] | None:
    axes = settings.get("axes", given)
    return None if axes is None else tuple(map(int, np.ravel(axes)))


def _slice(settings: Settings, data: Array, *given: Array | None) -> Array:
    bounds = given or [settings.get(name) for name in ("starts", "ends", "axes")]
    starts, stops, axes, steps = [*bounds, None, None][:4]
    assert starts is not None and stops is not None
    index = [slice(None)] * data.ndim
    for n, (start, stop) in enumerate(zip(starts, stops, strict=True)):
        axis, step = n if axes is None else int(axes[n]), 1 if steps is None else int(steps[n])
        index[axis] = python_slice(int(start), int(stop), step, data.shape[axis])
    return data[tuple(index)]


def _reshape(settings: Settings, data: Array, target: Array) -> Array:
    copies = not settings.get("allowzero")
    return data.reshape([data.shape[n] if copies and not x else x for n, x in enumerate(target)])


MOVES: Mapping[str, Callable[..., Any]] = {
    "Concat": lambda settings, *parts: np.concatenate(parts, settings["axis"]),
    "Expand": lambda _, x, to: np.broadcast_to(x, np.broadcast_shapes(x.shape, tuple(to))),
    "Gather": lambda settings, x, at: np.take(x, at.astype(int), settings.get("axis", 0)),
    "Identity": lambda _, x: x,
    "Reshape": _reshape,
    "Slice": _slice,
    "Squeeze": lambda settings, x, axes=None: np.squeeze(x, _axes(settings, axes) or None),
    "Transpose": lambda settings, x: np.transpose(x, settings.get("perm")),
    "Unsqueeze": lambda settings, x, axes=None: np.expand_dims(x, _axes(settings, axes) or ()),
}
"""The ops that only move values, and so also work on arrays of open sizes."""

# Shape arithmetic has many of these, and a session for each would be slow.
_ARITHMETIC: Mapping[str, Callable[..., Any]] = {
    "Add": np.add,
    "Equal": np.equal,
    "Mul": np.multiply,
    "Sub": np.subtract,
}

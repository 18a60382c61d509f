"""Adding and replacing nodes, for rewrites and for storing weights."""

from collections.abc import Sequence

import numpy as np

from graphhalf.graphdef.ir.schema import DT_FLOAT, DT_INT32, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, control_inputs
from graphhalf.graphdef.ir.tensors import store
from graphhalf.precision.floats import Array

Operand = str | float | Sequence[int] | Array
"""A reference to a tensor, or the values of a new Const."""
Setting = bool | int | float | str | Sequence[int]


def add_op(scope: Scope, beside: NodeDef, op: str, *inputs: Operand, **settings: Setting) -> str:
    """Adds an op on float32 that is named after `beside`, and returns its name."""
    node = scope.add(f"{beside.name}/{op}", op, [])
    become(scope, node, op, *inputs, **settings)
    return node.name


def become(scope: Scope, node: NodeDef, op: str, *inputs: Operand, **settings: Setting) -> None:
    """Makes `node` another op on float32. It keeps its name and its readers."""

    def reference(operand: Operand) -> str:
        if isinstance(operand, str):
            return operand
        values = np.asarray(operand)
        values = values.astype(np.float32 if values.dtype.kind == "f" else np.int32)
        return add_constant(scope, f"{node.name}/const", values, node).name

    scope.set_inputs(node, [*map(reference, inputs), *control_inputs(node)])
    node.op = op
    node.ClearField("attr")
    node.attr["T"].type = DT_FLOAT
    if op in ("Slice", "StridedSlice"):
        node.attr["Index"].type = DT_INT32
    for key, setting in settings.items():
        set_attr(node, key, setting)


def set_attr(node: NodeDef, key: str, setting: Setting) -> None:
    """Sets a node's attribute, choosing the field by the Python type of `setting`."""
    if isinstance(setting, str):
        node.attr[key].s = setting.encode()
    elif isinstance(setting, Sequence):
        node.attr[key].list.i[:] = map(int, setting)
    else:
        setattr(node.attr[key], {bool: "b", int: "i", float: "f"}[type(setting)], setting)


def size_slice(scope: Scope, beside: NodeDef, shape: str, start: int, stop: int | None) -> str:
    """Adds the node for `shape[start:stop]`, or `shape[start]` if `stop` is None."""
    bounds = [start], [stop or start + 1], [1]
    return size_op(scope, beside, "StridedSlice", shape, *bounds, shrink_axis_mask=int(not stop))


def size_op(scope: Scope, beside: NodeDef, op: str, *inputs: Operand, **settings: Setting) -> str:
    """Adds an op on int32 sizes that is named after `beside`, and returns its name."""
    name = add_op(scope, beside, op, *inputs, **settings)
    scope.nodes[name].attr["T"].type = DT_INT32
    return name


def add_constant(scope: Scope, name: str, values: Array, beside: NodeDef) -> NodeDef:
    """Adds a Const, in the same loop or branch as `beside` and on the same device."""
    node = scope.add(name, "Const", control_inputs(beside), beside.device)
    make_constant(scope, node, values)
    return node


def make_constant(scope: Scope, node: NodeDef, values: Array) -> None:
    """Turns any node into a Const. It keeps its name and its control inputs."""
    node.op = "Const"
    scope.set_inputs(node, control_inputs(node))
    node.ClearField("attr")
    tensor = node.attr["value"].tensor
    tensor.tensor_shape.SetInParent()  # OpenCV refuses a scalar that has no shape at all
    for size in values.shape:
        tensor.tensor_shape.dim.add(size=size)
    store(scope.graph, node, values.dtype.name, values.tobytes())
    if values.dtype == np.int32 and values.size == 1:  # OpenCV reads an axis only from the list
        tensor.ClearField("tensor_content")
        tensor.int_val.append(values.item())

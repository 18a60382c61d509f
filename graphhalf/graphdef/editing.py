"""Making nodes, for rewrites and for the forms of storage."""

import numpy as np

from graphhalf.graphdef.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.scopes import Scope, control_inputs
from graphhalf.graphdef.tensors import store
from graphhalf.precision.floats import Array


def add_float_op(scope: Scope, name: str, op: str, *inputs: str) -> NodeDef:
    node = scope.add(name, op, inputs)
    node.attr["T"].type = DT_FLOAT
    return node


def add_constant(scope: Scope, name: str, values: Array, beside: NodeDef) -> NodeDef:
    """The control inputs of `beside` put the new Const in the same loop or branch."""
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

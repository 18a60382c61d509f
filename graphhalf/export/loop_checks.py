"""Checks that a loop holds nothing which a trial on small inputs could miss.

A clip, a mask or a limit on the number of steps changes nothing for a few steps of small values.
So a loop counts as an LSTM or a GRU only if it is made of the parts of one, and of nothing else.
"""

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import DT_FLOAT, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Size, is_fixed

_OPS_OF_A_CELL = ops.op_set("""
    Add AddN AddV2 BatchMatMulV2 BiasAdd ConcatV2 Const Einsum EnsureShape ExpandDims Fill Identity
    MatMul Mul Neg NoOp OnesLike Pack Reshape Shape Sigmoid Slice Split SplitV Squeeze StopGradient
    StridedSlice Sub Tanh TensorListGetItem TensorListSetItem Transpose Unpack
""")
_OPS_OF_A_COUNT = ops.op_set("Const Identity Less LogicalAnd NoOp")


def has_only_parts_of_a_cell(body: Scope, states: int) -> bool:
    """Returns whether a loop's body has only the ops and the scalars of a standard cell.

    An LSTM has two states, two Tanh and three gates. A GRU has one fewer of each.
    """
    scalars = (x for x in body.constants() if x.dtype == "float32" and x.count == 1)
    return (
        all(node.op in _OPS_OF_A_CELL for node in body.node_list)
        and all(scalar.values().item() == 1 for scalar in scalars)
        and len(body.with_op("Tanh")) == states
        and len(body.with_op("Sigmoid")) <= states + 1
    )


def is_all_ones(scope: Scope, shapes: Shapes, reference: str) -> bool:
    """Returns whether a tensor is filled with ones, as Keras leaves the mask of a dropout."""
    node = scope.nodes.get(reference)
    if node is None or node.op == "OnesLike":
        return node is not None
    filled = match(scope, node, ("Fill", "size", "value"))
    return filled is not None and shapes.scalar(filled["value"]) == 1


def runs_every_step(scope: Scope, shapes: Shapes, loop: NodeDef, steps: Size) -> bool:
    """Returns whether a loop's condition only counts up to the length of the sequence.

    If that length and a limit are both fixed, the trial shows whether they agree.
    """
    condition = scope.graph.scopes[attr(loop, "cond", "func").name]
    assert condition.function is not None
    arguments = (argument.name for argument in condition.function.signature.input_arg)
    given = dict(zip(arguments, data_inputs(loop), strict=True))
    if any(node.op not in _OPS_OF_A_COUNT for node in condition.node_list):
        return False
    for comparison in condition.with_op("Less"):
        name, _ = condition.source(comparison, 1) or ("", 0)
        limit = shapes.sizes(given[name]) if name in given else None
        is_constant = name not in given or (limit is not None and is_fixed(*limit))
        if attr(comparison, "T", "type") == DT_FLOAT:
            return False
        if limit != [steps] and not (is_constant and is_fixed(steps)):
            return False
    return True

"""Replacing a graph's shape computations with constants and ops that only OpenCV reads.

OpenCV does some of this itself, but not when it is given a text graph.
"""

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import add_constant, become
from graphhalf.graphdef.ir.matching import match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, int_list
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import is_fixed, reshape_target, whole_factors

_EXP = ("Exp exp", ("Sub", "x", ("Max max", "x", "#max_axes")))
DECOMPOSED_SOFTMAX = ("RealDiv", _EXP, ("Sum sum", "exp", "#sum_axes"))
RESHAPED_SOFTMAX = ("Reshape", ("Softmax", ("Reshape flat", "x", "#")), ("Shape", "x"))
_SAME_AS_INPUT = 0  # in the target of OpenCV's Reshape


def resolve_patterns(scope: Scope, shapes: Shapes) -> None:
    """Resolves every softmax, Reshape, transposed convolution and resize that it can."""
    for node in scope.with_op("Conv2DBackpropInput", "RealDiv", "Reshape", *ops.RESIZES):
        if shapes.is_constant(node.name) or resolve_softmax(scope, shapes, node):
            continue
        if node.op == "Conv2DBackpropInput":
            resolve_output_shape(scope, shapes, node)
        elif node.op == "Reshape":
            resolve_reshape(scope, shapes, node)
        elif node.op in ops.RESIZES:
            resolve_resize(scope, shapes, node)


def resolve_softmax(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Replaces a softmax along the last axis with one Softmax, and returns whether it did.

    It matches one that is written as Exp and Sum, and one between two Reshapes as in TF-Slim.
    """
    found = match(scope, node, DECOMPOSED_SOFTMAX) or match(scope, node, RESHAPED_SOFTMAX)
    if not found or not (shape := shapes.of(found["x"])):
        return False
    if "flat" in found:
        is_last = (shapes.of(found["flat"]) or ())[-1:] == shape[-1:]
    else:
        is_last = all(
            attr(scope.nodes[found[reduction]], "keep_dims", "b")
            and shapes.sizes(found[f"{reduction}_axes"]) in ([-1], [len(shape) - 1])
            for reduction in ("max", "sum")
        )
    if is_last:
        become(scope, node, "Softmax", found["x"])
    return bool(is_last)


def resolve_reshape(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Gives a Reshape a constant target or makes it a Flatten, and returns whether it did."""
    inputs, after = data_inputs(node), shapes.of(node.name)
    if not after or not (before := shapes.of(inputs[0])) or scope.constant(scope.origin(node, 1)):
        return False
    keeps_batch = after[0] == before[0] or (shapes.sizes(inputs[1]) or [0])[0] == before[0]
    if keeps_batch and len(after) == 2:
        become(scope, node, "Flatten", inputs[0])
    elif target := reshape_target(after):
        become(scope, node, "Reshape", inputs[0], target)
    elif keeps_batch and (rest := reshape_target(after[1:])):
        become(scope, node, "Reshape", inputs[0], [_SAME_AS_INPUT, *rest])
    else:
        return False
    return True


def resolve_output_shape(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Gives a transposed convolution a constant output shape, and returns whether it did.

    OpenCV uses only the remainder of each size after whole strides, so any image size works.
    """
    if not (after := shapes.of(node.name)) or shapes.is_constant(node.input[0]):
        return False
    kernel, before = shapes.of(node.input[1]), shapes.of(node.input[2])
    strides, is_same = int_list(node, "strides"), attr(node, "padding", "s") == b"SAME"
    if not kernel or not before or ops.is_channels_first(node) or len(strides) != 4:
        return False
    sizes = [strides[axis] if is_same else kernel[axis - 1] for axis in (1, 2)]
    if after[1:3] != tuple(before[n] * strides[n] + (sizes[n - 1] - strides[n]) for n in (1, 2)):
        return False
    shape = add_constant(scope, f"{node.name}/sizes", np.array([-1, *sizes, kernel[2]], "i4"), node)
    scope.set_inputs(node, [shape.name, *node.input[1:]])
    return True


def resolve_resize(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Gives a resize a constant size or two constant factors, and returns whether it did."""
    if not (after := shapes.of(node.name)) or shapes.is_constant(node.input[1]):
        return False
    before = shapes.shape(node.input[0])
    operands = [after[1:3]] if is_fixed(*after[1:3]) else whole_factors(before[1:3], after[1:3])
    if operands is None:
        return False
    names = [
        add_constant(scope, f"{node.name}/size", np.array(x, "i4"), node).name for x in operands
    ]
    scope.set_inputs(node, [node.input[0], *names])
    return True

"""Replaces a Shape that is fully known, and a Reshape's computed target, with a Const."""

import math

import numpy as np

from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import attr
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.shapes.reshapes import ShapeOf, shape_after_batch
from graphhalf.support.tensorflow_types import dtype_name


def fold_shapes(graph: Graph, shape_of: ShapeOf) -> bool:
    """Folds each fully known Shape, and each Reshape target in which only the batch varies."""
    scope, evaluator, is_changed = graph.main, ConstantEvaluator(graph.main), False
    for node in [node for node in scope.node_list if node.op == "Reshape"]:
        sizes = shape_after_batch(scope, evaluator, node)
        if sizes and -1 in sizes and 0 not in sizes:  # only the batch may be left open
            whole = shape_of(node.input[0])
            rest = math.prod(size or 0 for size in whole[1:]) if whole else 0
            if not rest:
                continue
            sizes = [n if n >= 0 else rest // -math.prod(sizes) for n in sizes]
        if sizes and 0 not in sizes:  # beside a zero, -1 could be any size
            shape = scope.add(f"{node.name}/shape", "Const", [])
            dtype = dtype_name(attr(node, "Tshape", "type", 3))
            make_constant(scope, shape, np.array([-1, *sizes], dtype))
            scope.set_inputs(node, [node.input[0], shape.name, *node.input[2:]])
            is_changed = True
    for node in [node for node in scope.node_list if node.op == "Shape"]:
        if (known := shape_of(node.input[0])) is not None and None not in known:
            dtype = dtype_name(attr(node, "out_type", "type", 3))
            make_constant(scope, node, np.array(known, dtype))
            is_changed = True
    return is_changed

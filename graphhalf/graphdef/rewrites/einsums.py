"""Writes an Einsum of two tensors, as attention has, as a batched matrix product."""

import math

from graphhalf.graphdef.ir.editing import add_op, become
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import (
    Scope,
    attr,
    data_inputs,
)
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["Einsum"])
def multiply_instead_of_einsum(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Writes an Einsum of two operands as a BatchMatMulV2, with Transposes or Reshapes."""
    terms, result = attr(node, "equation", "s").decode().split("->")
    if len(inputs := data_inputs(node)) != 2:
        return False
    first, second = terms.split(",")
    if _is_dense_layer(first, second, result) and shapes.constant(inputs[1]) is not None:
        return _multiply_by_kernel(scope, shapes, node, len(set(first) & set(second)))
    summed = set(first) & set(second) - set(result)
    rows, columns = set(first) - set(second), set(second) - set(first)
    is_plain = all(len(set(term)) == len(term) for term in (first, second, result))
    if (
        not is_plain
        or {len(summed), len(rows), len(columns)} != {1}
        or not rows | columns <= {*result}
    ):
        return False
    batch = [letter for letter in result if letter in first and letter in second]

    def ordered(x: str, term: str, wanted: list[str]) -> str:
        order = [term.index(letter) for letter in wanted]
        return x if order == sorted(order) else add_op(scope, node, "Transpose", x, order)

    left = ordered(inputs[0], first, [*batch, *rows, *summed])
    right = ordered(inputs[1], second, [*batch, *summed, *columns])
    product = add_op(scope, node, "BatchMatMulV2", left, right)
    become(scope, node, "Identity", ordered(product, "".join([*batch, *rows, *columns]), [*result]))
    return True


def _is_dense_layer(first: str, second: str, result: str) -> bool:
    """Returns whether an Einsum applies a kernel to each step, as `abc,cde->abde` does."""
    letters = first + result[2:]
    is_plain = len(set(letters)) == len(letters) and letters.isalpha()
    return is_plain and first[:2] == result[:2] and second == letters[2:] and len(first) > 2


def _multiply_by_kernel(scope: Scope, shapes: Shapes, node: NodeDef, summed: int) -> bool:
    x, kernel = node.input[:2]
    sizes = [size for size in shapes.shape(kernel) if isinstance(size, int)]
    if not isinstance(steps := shapes.shape(x)[1], int):
        return False
    depth, outputs = math.prod(sizes[:summed]), sizes[summed:]
    rows = add_op(scope, node, "Reshape", x, [-1, steps, depth]) if summed > 1 else x
    matrix = add_op(scope, node, "Reshape", kernel, [depth, -1])
    product = add_op(scope, node, "BatchMatMulV2", rows, matrix)
    become(scope, node, "Reshape", product, [-1, steps, *outputs])
    return True

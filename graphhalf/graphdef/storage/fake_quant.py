"""The 8-bit grid that quantization-aware training has already chosen for a kernel.

Such a graph rounds the kernel itself as it runs. Stored on that same grid, the kernel loses
nothing. On any other, it is rounded twice.
"""

import math

import numpy as np

from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import attr
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.weights.finding import UsedConstant
from graphhalf.precision.grid import Grid
from graphhalf.precision.layout import KernelLayout


def trained_grid(
    used: UsedConstant, layout: KernelLayout, evaluator: ConstantEvaluator
) -> Grid | None:
    """Returns the grid of the FakeQuant that reads a kernel, or None if there is none.

    The Mul of a folded batch norm may lie between the two.
    """
    scope, node, factors = used.scope, used.constant.node, None
    while edge := scope.only_reader(node.name):
        node = edge.node
        if node.op == "Mul" and factors is None and edge.position < 2 <= len(node.input):
            if (factors := evaluator.value(node.input[1 - edge.position])) is None:
                return None
        elif node.op != "Identity":
            break
    levels = _levels_of(node, evaluator) if edge and edge.position == 0 else None
    if levels is None:
        return None
    if factors is None:
        return Grid(layout, *levels)
    with np.errstate(all="ignore"):
        scales = (1 / factors).astype(np.float32)
    padded = (1,) * (len(layout.shape) - scales.ndim) + scales.shape
    if padded != layout.channel_shape or not np.all(
        np.isfinite(scales) & (scales * levels[0] != 0)
    ):
        return None
    return Grid(layout, *levels, scales.reshape(-1))


def _levels_of(node: NodeDef, evaluator: ConstantEvaluator) -> tuple[np.float32, int, int] | None:
    """Returns a FakeQuant's step and outer levels, with its range nudged to put zero on a level."""
    if node.op == "FakeQuantWithMinMaxArgs":
        low, high = attr(node, "min", "f", -6.0), attr(node, "max", "f", 6.0)
    elif node.op == "FakeQuantWithMinMaxVars":
        bounds = [evaluator.value(reference) for reference in node.input[1:3]]
        numbers = [float(end.item()) for end in bounds if end is not None and end.size == 1]
        low, high = numbers if len(numbers) == 2 else (0, 0)
    else:
        return None
    bits = attr(node, "num_bits", "i", 8)
    if not (2 <= bits <= 8 and 1e-30 < high - low < 1e30):
        return None
    first, last = int(attr(node, "narrow_range", "b", False)), 2**bits - 1
    # In float32, as TensorFlow does it: a range such as -6 to 6 is a tie.
    step = (np.float32(high) - np.float32(low)) / np.float32(last - first)
    zero = np.clip(np.float32(first) - np.float32(low) / step, first, last)
    lowest = first - math.floor(float(zero) + 0.5)
    return step, lowest, lowest + 255

"""Recognizing indices that pick the same places from each sample of an open batch.

PyTorch writes `mask[arange(batch), columns]` and `as_strided` with such indices.
"""

from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.sizes import Size, is_fixed
from graphhalf.onnx.opencv.analysis.static_values import StaticValues
from graphhalf.precision.floats import Array

_DEEPEST = 24


class BatchIndex(NamedTuple):
    """A tensor whose sample number `b` is `b * step + first`. Both have 1 as their first size."""

    batch: Size | None
    """The size of the tensor's first axis, or None for a constant."""
    step: Array
    first: Array


def batch_index(known: StaticValues, value: ir.Value | None, depth: int = 0) -> BatchIndex:
    """Returns the value in that form, or raises LookupError."""
    if known.is_constant(value):
        return BatchIndex(None, np.zeros_like(known.values(value)), known.values(value))
    node = value.producer() if value else None
    if node is None or node.domain or depth > _DEEPEST or known.dtype(value) != ir.DataType.INT64:
        raise LookupError("it is no index")
    batch, *rest = known.shape(value)
    if not is_fixed(rest):
        raise LookupError("it has other open sizes")
    sample = [1, *(known.size(value, axis + 1) for axis in range(len(rest)))]
    if node.op_type == "Range" and [known.entries(x) for x in node.inputs] == [[0], [batch], [1]]:
        return BatchIndex(batch, np.ones(1, np.int64), np.zeros(1, np.int64))
    inputs = node.inputs if node.op_type in ("Add", "Concat", "Mul") else node.inputs[:1]
    parts = [batch_index(known, x, depth + 1) for x in inputs]
    if any(part.batch not in (None, batch) for part in parts):
        raise LookupError("the batch has moved")
    step, first = _combined(node, parts, sample)
    return BatchIndex(batch, np.broadcast_to(step, sample), np.broadcast_to(first, sample))


def _combined(node: ir.Node, parts: list[BatchIndex], sample: list[int]) -> tuple[Array, Array]:
    a, b, op = parts[0], parts[-1], node.op_type
    if op in ("Reshape", "Unsqueeze"):
        return a.step.reshape(sample), a.first.reshape(sample)
    if op == "Concat" and (axis := node.attributes["axis"].as_int()) % len(sample):
        steps, firsts = [x.step for x in parts], [x.first for x in parts]
        return np.concatenate(steps, axis), np.concatenate(firsts, axis)
    if any(part.batch is not None and part.step.ndim != len(sample) for part in parts):
        raise LookupError("the batch has moved")
    if op in ("Cast", "Expand"):
        return a.step, a.first
    if op == "Add":
        return a.step + b.step, a.first + b.first
    if op == "Mul" and None in (a.batch, b.batch):
        return a.step * b.first + b.step * a.first, a.first * b.first
    raise LookupError("it is not linear in the sample's number")

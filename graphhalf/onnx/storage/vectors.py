"""The vector coding, which is version 2 of packed kernels: bytes that a Gather looks up.

OpenCV 4 decides the shape of these nodes:
- It folds a Gather of constants only if the indices have two axes or more, and are stored or cast
  from what is stored. It misreads uint8 and lacks int16, so indices are int8 or float16, and
  negative ones count from the end.
- It does not fold a MatMul of constants, but runs it on every call. So a basis is a Sum of Muls,
  along one axis of the window after another.
- It keeps every step until it has read the whole file, so few steps are as large as the kernel.
  The scales are merged into the basis, and a Flatten, which makes no copy, stands for a Reshape.
"""

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.storage.folding import constant_parts, folded
from graphhalf.onnx.storage.form import StorageForm, Stored, cast_source
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codebooks import SECOND_STAGE, Stages, code_counts, codebook
from graphhalf.precision.codecs import VECTOR, Codec, vector_codec
from graphhalf.precision.floats import Array
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.vector_fitting import basis_bytes
from graphhalf.precision.vectors import COLUMN_UNIT, VectorCodes

_BYTES_OF_NODES = 430
_STEPS = 6  # about so many are as large as the kernel, if it has no basis
_MOST_COLUMNS = {np.int8: 2**8, np.float16: 2**12, np.int32: 2**32}  # that an index can tell apart


class VectorForm(StorageForm):
    """Stores a kernel as indices into codebooks, with a number of bits for each column."""

    codecs = tuple(VECTOR.values())

    def overhead(self, weight: Weight, codec: Codec) -> int:
        layout = weight.layout
        columns = layout.columns
        size = 2 * layout.channels + (1 + np.dtype(_index_type(columns)).itemsize) * columns
        return size + basis_bytes(layout) + _BYTES_OF_NODES + len(weight.name.encode())

    def unpacking_bytes(self, weight: Weight) -> int:
        steps = _STEPS + (sum(weight.layout.window) + 1 if basis_bytes(weight.layout) else 0)
        return 4 * steps * weight.count

    def write(self, nodes: Decoders, choice: Choice) -> ir.Value:
        vectors, layout = choice.encoded().vectors, choice.weight.layout
        assert vectors
        groups = [_group(nodes, *each, layout.channels) for each in vectors.grouped_codes()]
        columns = nodes.computed("Concat", *groups, axis=1) if groups[1:] else groups[0]
        scales = _floats(nodes, vectors.channel_scales.astype("f2").reshape(layout.channel_shape))
        step = np.float32(float(vectors.step) * COLUMN_UNIT)

        bases = [(2 + axis, basis) for axis, basis in enumerate(vectors.bases) if len(basis) > 1]
        if not bases:
            values = _as_stored(nodes, _in_order(nodes, columns, vectors), layout)
        else:
            values = _in_order(nodes, columns, vectors, bases[0])
            for axis, basis in bases[1:-1]:
                values = _along(nodes, values, axis, _components(nodes, layout, axis, basis))
        if len(bases) < 2:
            steps = nodes.computed("Mul", scales, nodes.constant(float(step)))
            return nodes.computed("Mul", values, steps)
        axis, basis = bases[-1]
        components = _components(nodes, layout, axis, basis * step)
        return _along(nodes, values, axis, [nodes.computed("Mul", scales, x) for x in components])

    def read(self, value: ir.Value) -> Stored | None:
        last = _source(value, "Sum", 0) or value
        if cast_source(_source(_source(last, "Mul", 1), "Mul", 0), ir.DataType.FLOAT16) is None:
            return None
        parts = constant_parts(value)
        columns = next(filter(None, (_source(part, "Gather", 0) for part in parts)), None)
        if columns is None or (values := folded(value)) is None:
            return None
        codec = vector_codec(8 * _bytes_of_codes(columns) / values.size)
        return Stored(codec, values, parts=parts[1:])


def _in_order(
    nodes: Decoders, columns: ir.Value, vectors: VectorCodes, first: tuple[int, Array] | None = None
) -> ir.Value:
    """Gives channels x inputs x window, scaled. `first` is an axis, and the basis to undo on it."""
    layout = vectors.layout
    shape = (layout.inputs, *(layout.window or (1,)))
    positions, count = vectors.positions().reshape(shape), int(vectors.positions().max()) + 1
    indices = np.where(2 * positions < count, positions, positions - count)
    indices, scales = indices.astype(_index_type(count)), vectors.column_scales.reshape(1, *shape)

    def term(indices: Array, scales: Array, component: ir.Value | None = None) -> ir.Value:
        factor = _floats(nodes, scales)
        for _ in range(2):
            factor = nodes.computed("Mul", factor, factor)
        if component:
            factor = nodes.computed("Mul", factor, component)
        values = nodes.computed("Gather", columns, _integers(nodes, indices), axis=1)
        return nodes.computed("Mul", values, factor)

    if first is None:
        return term(indices, scales)
    axis, basis = first
    parts = np.split(indices, len(basis), axis - 1), np.split(scales, len(basis), axis)
    return nodes.computed("Sum", *map(term, *parts, _components(nodes, layout, axis, basis)))


def _components(nodes: Decoders, layout: KernelLayout, axis: int, basis: Array) -> list[ir.Value]:
    shape = [len(basis) if each == axis else 1 for each in range(len(layout.shape))]
    return [nodes.constant(component.reshape(shape)) for component in basis]


def _along(nodes: Decoders, values: ir.Value, axis: int, components: list[ir.Value]) -> ir.Value:
    """Multiplies each slice along the axis by its component, and adds them up."""
    terms = [
        nodes.computed("Mul", nodes.cut(values, axis, number, number + 1), component)
        for number, component in enumerate(components)
    ]
    return nodes.computed("Sum", *terms)


def _as_stored(nodes: Decoders, values: ir.Value, layout: KernelLayout) -> ir.Value:
    sizes = tuple(layout.shape[axis] for axis in layout.order)
    if sizes == (layout.channels, layout.inputs):
        values = nodes.computed("Flatten", values, axis=1)
    elif sizes != (layout.channels, layout.inputs, *(layout.window or (1,))):
        values = nodes.computed("Reshape", values, nodes.constant(np.array(sizes, np.int64)))
    if list(layout.order) == sorted(layout.order):
        return values
    return nodes.computed("Transpose", values, perm=np.argsort(layout.order).tolist())


def _group(nodes: Decoders, stages: Stages, codes: Array, channels: int) -> ir.Value:
    """Decodes the columns of one group, to channels x columns."""
    if stages == (1,):
        return _floats(nodes, codes)
    split = code_counts(stages, channels)[0]
    values = _looked_up(nodes, codes[:split], stages[0], 1, channels)
    if len(stages) == 1:
        return values
    rest = _looked_up(nodes, codes[split:], stages[1], SECOND_STAGE, channels)
    return nodes.computed("Add", values, rest)


def _looked_up(
    nodes: Decoders, codes: Array, dimension: int, factor: float, channels: int
) -> ir.Value:
    entries = nodes.shared("Cast", nodes.constant(codebook(dimension)), to=ir.DataType.FLOAT.value)
    if factor != 1:
        entries = nodes.shared("Mul", entries, nodes.constant(factor))
    values = nodes.computed("Gather", entries, _integers(nodes, codes), axis=1)
    values = nodes.computed("Flatten", values, axis=2)
    return nodes.cut(values, 0, 0, channels) if channels % dimension else values


def _index_type(columns: int) -> type:
    return next(dtype for dtype, most in _MOST_COLUMNS.items() if columns <= most)


def _integers(nodes: Decoders, values: Array) -> ir.Value:
    stored = nodes.stored(None, ir.tensor(values))
    if values.dtype == np.int32:
        return stored
    return nodes.computed("Cast", stored, to=ir.DataType.INT32.value)


def _floats(nodes: Decoders, values: Array) -> ir.Value:
    return nodes.as_floats(nodes.stored(None, ir.tensor(values)))


def _source(value: ir.Value | None, op: str, position: int) -> ir.Value | None:
    """Returns an input of the node that computes the value, if that node has this op."""
    node = value.producer() if value else None
    is_match = node and node.op_type == op and position < len(node.inputs)
    return node.inputs[position] if node and is_match else None


def _bytes_of_codes(columns: ir.Value) -> int:
    """Counts the bytes that the columns are decoded from, besides their codebooks."""
    parts = constant_parts(columns)
    codebooks = filter(None, (_source(part, "Gather", 0) for part in parts))
    shared = {part for entries in codebooks for part in constant_parts(entries)}
    tensors = (stored_tensor(part) for part in parts if part not in shared)
    return sum(x.size for x in tensors if x is not None and x.dtype == ir.DataType.INT8)

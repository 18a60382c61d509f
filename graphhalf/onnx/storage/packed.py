"""Fewer than 8 bits, unpacked by plain arithmetic that every runtime folds as it loads.

OpenCV 4 has no type below a byte, no shifts, and misreads uint8. But dividing an int8 by a power
of two and taking the fraction gives its digits, for negative bytes too. Each step is exact.
"""

import math
from collections.abc import Callable, Iterator, Mapping
from functools import cache, partial

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice, Plan
from graphhalf.core.weight import Weight
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.storage.form import StorageForm, Stored, cast_source
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import PACKED, Codec, PackedCodec
from graphhalf.precision.floats import Array
from graphhalf.precision.grid import LINEAR_TERM, has_input_scales
from graphhalf.support.text import byte_size

_UNPACKING_BYTES = 52  # for each value: OpenCV 4 keeps every step until it has read the whole file
_FIRST_WITH_SLICE_INPUTS = 10
_MOST_VALUES = 100  # in one weight's nodes; three planes take about half of that
_BYTES_OF_A_PLANE, _BYTES_BESIDES = 240, 330


class PackedForm(StorageForm):
    """Stores a kernel in 2 to 7 bits."""

    codecs = tuple(PACKED.values())

    def overhead(self, weight: Weight, codec: Codec) -> int:
        layout, planes = weight.layout, len(PACKED[codec.bits].planes)
        scales = 2 * layout.channels
        if has_input_scales(layout):
            scales += layout.inputs * math.prod(layout.window)
        return planes * _BYTES_OF_A_PLANE + _BYTES_BESIDES + scales + len(weight.name.encode())

    def write(self, nodes: Decoders, choice: Choice) -> ir.Value:
        return _unpacked(nodes, choice, PACKED[choice.codec.bits])

    def read(self, value: ir.Value) -> Stored | None:
        node = value.producer()
        sides = [x.producer() if x else None for x in node.inputs] if node else []
        if [each.op_type if each else None for each in (node, *sides)] != ["Mul"] * 3:
            return None
        if not (parts := _constant_parts(value)) or not (shape := _last_shape(parts)):
            return None
        widths = sorted(filter(None, map(_width_of_plane, parts)), reverse=True)
        if (codec := PACKED.get(sum(widths))) is None or list(codec.planes) != widths:
            return None
        values = ir.LazyTensor(
            lambda: ir.Tensor(_evaluate(value, {}).reshape(shape)),
            ir.DataType.FLOAT,
            ir.Shape(shape),
        )
        return Stored(codec, values, parts=parts[1:])


def notes_on_unpacking(plan: Plan) -> Iterator[str]:
    """Says how much memory OpenCV needs to load the packed kernels."""
    if count := sum(choice.weight.count for choice in plan if choice.codec.bits < 8):
        yield (
            f"While it loads the file, OpenCV 4 takes about {byte_size(_UNPACKING_BYTES * count)} "
            "more memory, to unpack the kernels. OpenCV 5 does not."
        )


def _unpacked(nodes: Decoders, choice: Choice, codec: PackedCodec) -> ir.Value:
    weight, encoded, fraction = choice.weight, cache(choice.encoded), None
    for plane, width in reversed(list(enumerate(codec.planes))):
        data = ir.LazyTensor(
            lambda plane=plane: ir.Tensor(codec.packed(encoded().codes, plane)[None]),  # type: ignore[misc]
            ir.DataType.INT8,
            ir.Shape([1, math.ceil(weight.count * width / 8)]),
        )
        digits = _digits(nodes, nodes.stored(None, data), width, weight.shape)
        if fraction is not None:
            lower = nodes.computed("Mul", fraction, nodes.constant(2.0**-width))
            digits = nodes.computed("Add", digits, lower)
        fraction = digits
    assert fraction is not None
    x = nodes.computed("Sub", fraction, nodes.constant(0.5))
    factor = nodes.computed("Add", nodes.computed("Mul", x, x), nodes.constant(float(LINEAR_TERM)))

    grid = choice.grid or encoded().grid
    assert grid and grid.scales is not None
    scales = grid.scales.astype(np.float16).reshape(grid.layout.channel_shape)
    steps = nodes.as_floats(nodes.stored(None, ir.tensor(scales)))
    steps = nodes.computed("Mul", steps, nodes.constant(float(grid.step)))
    if grid.input_scales is not None:
        stored = nodes.stored(None, ir.tensor(grid.layout.per_input(grid.input_scales)))
        steps = nodes.computed("Mul", steps, nodes.as_floats(stored))
    return nodes.computed("Mul", nodes.computed("Mul", factor, x), steps)


def _digits(nodes: Decoders, data: ir.Value, width: int, shape: tuple[int, ...]) -> ir.Value:
    """Each as a fraction of 1."""
    shifts = np.float32(2) ** -np.arange(0, 8, width, dtype=np.float32)[:, None]
    shifted = nodes.computed("Mul", nodes.as_floats(data), nodes.constant(shifts))
    whole = nodes.computed("Mul", nodes.computed("Floor", shifted), nodes.constant(2.0**-width))
    digits = nodes.computed("Sub", whole, nodes.computed("Floor", whole))
    if (count := math.prod(shape)) % len(shifts):  # the last run was padded
        row = np.array([1, count + -count % len(shifts)], np.int64)
        digits = nodes.computed("Reshape", digits, nodes.constant(row))
        bounds = {"starts": [0], "ends": [count], "axes": [1]}
        if nodes.opset < _FIRST_WITH_SLICE_INPUTS:
            digits = nodes.computed("Slice", digits, part=None, **bounds)
        else:
            given = (nodes.constant(np.array(each, np.int64)) for each in bounds.values())
            digits = nodes.computed("Slice", digits, *given)
    return nodes.computed("Reshape", digits, nodes.constant(np.array(shape, np.int64)))


def _constant_parts(result: ir.Value) -> list[ir.Value]:
    """Returns the value and all that it comes from, if only the ops of unpacking compute it."""
    parts = [result]
    for value in parts:  # grows as it goes
        if stored_tensor(value) is not None:
            continue
        node = value.producer()
        if not node or node.domain or node.op_type not in _OPS or len(parts) >= _MOST_VALUES:
            return []
        parts += [x for x in dict.fromkeys(node.inputs) if x and x not in parts]
    return parts


def _last_shape(parts: list[ir.Value]) -> tuple[int, ...]:
    nodes = (x.producer() for x in parts)
    last = next((node for node in nodes if node and node.op_type == "Reshape"), None)
    sizes = stored_tensor(last.inputs[-1]) if last else None
    shape = tuple(map(int, sizes.numpy().flat)) if sizes is not None else ()
    return shape if all(size > 0 for size in shape) else ()


def _width_of_plane(value: ir.Value) -> int | None:
    """A plane's bytes are multiplied by one shift for each digit that a byte holds."""
    node = value.producer()
    if not node or node.op_type != "Mul" or len(node.inputs) != 2:
        return None
    shifts = stored_tensor(node.inputs[1])
    if shifts is None or not shifts.size or cast_source(node.inputs[0], ir.DataType.INT8) is None:
        return None
    return 8 // shifts.size


def _evaluate(value: ir.Value, known: dict[ir.Value, Array]) -> Array:
    if (tensor := stored_tensor(value)) is not None:
        return tensor.numpy()
    if value not in known:
        node = value.producer()
        assert node
        operands = [_evaluate(each, known) for each in node.inputs if each]
        bounds = [node.attributes.get_ints(name) for name in ("starts", "ends")]
        known[value] = _OPS[node.op_type](*operands, *filter(None, bounds))
    return known[value]


_OPS: Mapping[str, Callable[..., Array]] = {
    "Add": np.add,
    "Cast": partial(np.asarray, dtype=np.float32),
    "Floor": np.floor,
    "Mul": np.multiply,
    "Reshape": np.reshape,
    "Slice": lambda values, starts, ends, *axes: values[:, starts[0] : ends[0]],
    "Sub": np.subtract,
}

"""Version 1 of packed kernels: planes of bits, and arithmetic that a runtime folds as it loads.

OpenCV 4 has no type below a byte, no shifts, and misreads uint8. But dividing an int8 by a power
of two and taking the fraction gives its digits, for negative bytes too. Each step is exact.
"""

import math
from functools import cache

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.storage.folding import constant_parts, folded
from graphhalf.onnx.storage.form import StorageForm, Stored, cast_source
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import PACKED, Codec, PackedCodec
from graphhalf.precision.grid import LINEAR_TERM, has_input_scales

_UNPACKING_BYTES = 64  # for each value: OpenCV 4 keeps every step until it has read the whole file
_BYTES_OF_A_PLANE, _BYTES_BESIDES = 240, 330


class PackedForm(StorageForm):
    """Stores a kernel in 2 to 7 bits."""

    codecs = tuple(PACKED.values())

    def overhead(self, weight: Weight, codec: Codec) -> int:
        layout, planes = weight.layout, len(PACKED[codec.bits].planes)
        scales = 2 * layout.channels
        if has_input_scales(layout):
            scales += layout.columns
        return planes * _BYTES_OF_A_PLANE + _BYTES_BESIDES + scales + len(weight.name.encode())

    def unpacking_bytes(self, weight: Weight) -> int:
        return _UNPACKING_BYTES * weight.count

    def write(self, nodes: Decoders, choice: Choice) -> ir.Value:
        return _unpacked(nodes, choice, PACKED[choice.codec.bits])

    def read(self, value: ir.Value) -> Stored | None:
        node = value.producer()
        sides = [x.producer() if x else None for x in node.inputs] if node else []
        if [each.op_type if each else None for each in (node, *sides)] != ["Mul"] * 3:
            return None
        parts = constant_parts(value)
        widths = sorted(filter(None, map(_width_of_plane, parts)), reverse=True)
        if (codec := PACKED.get(sum(widths))) is None or list(codec.planes) != widths:
            return None
        values = folded(value)
        return None if values is None else Stored(codec, values, parts=parts[1:])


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
    """Unpacks one plane, and gives each digit as a fraction of 1."""
    shifts = np.float32(2) ** -np.arange(0, 8, width, dtype=np.float32)[:, None]
    shifted = nodes.computed("Mul", nodes.as_floats(data), nodes.constant(shifts))
    whole = nodes.computed("Mul", nodes.computed("Floor", shifted), nodes.constant(2.0**-width))
    digits = nodes.computed("Sub", whole, nodes.computed("Floor", whole))
    if (count := math.prod(shape)) % len(shifts):  # the last run was padded
        row = np.array([1, count + -count % len(shifts)], np.int64)
        digits = nodes.computed("Reshape", digits, nodes.constant(row))
        digits = nodes.cut(digits, 1, 0, count)
    return nodes.computed("Reshape", digits, nodes.constant(np.array(shape, np.int64)))


def _width_of_plane(value: ir.Value) -> int | None:
    """A plane's bytes are multiplied by one shift for each digit that a byte holds."""
    node = value.producer()
    if not node or node.op_type != "Mul" or len(node.inputs) != 2:
        return None
    shifts = stored_tensor(node.inputs[1])
    if shifts is None or not shifts.size or cast_source(node.inputs[0], ir.DataType.INT8) is None:
        return None
    return 8 // shifts.size

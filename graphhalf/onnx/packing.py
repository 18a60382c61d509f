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
from graphhalf.onnx.decoding import Decoders
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import PackedCodec
from graphhalf.precision.floats import Array
from graphhalf.precision.grid import BEND, has_input_scales
from graphhalf.precision.layout import KernelLayout
from graphhalf.support.text import byte_size

_UNPACKING_BYTES = 52  # for each value: OpenCV 4 keeps every step until it has read the whole file
_FIRST_WITH_SLICE_INPUTS = 10
_MOST_VALUES = 100  # in one weight's nodes; three planes take about half of that
_BYTES_OF_A_PLANE, _BYTES_BESIDES = 240, 330


def packing_overhead(codec: PackedCodec, name: str, layout: KernelLayout) -> int:
    scales = 2 * layout.channels + has_input_scales(layout) * layout.inputs * math.prod(
        layout.window
    )
    return len(codec.planes) * _BYTES_OF_A_PLANE + _BYTES_BESIDES + scales + len(name.encode())


def notes_on_unpacking(plan: Plan) -> Iterator[str]:
    """Says how much memory OpenCV needs to load the packed kernels."""
    if count := sum(choice.weight.count for choice in plan if choice.codec.bits < 8):
        yield (
            f"While it loads the file, OpenCV 4 takes about {byte_size(_UNPACKING_BYTES * count)} "
            "more memory, to unpack the kernels. OpenCV 5 does not."
        )


def unpacked(nodes: Decoders, choice: Choice, codec: PackedCodec) -> ir.Value:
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
    bent = nodes.computed("Add", nodes.computed("Mul", x, x), nodes.constant(float(BEND)))

    grid = choice.grid or encoded().grid
    assert grid and grid.scales is not None
    scales = grid.scales.astype(np.float16).reshape(grid.layout.channel_shape)
    steps = nodes.as_floats(nodes.stored(None, ir.tensor(scales)))
    steps = nodes.computed("Mul", steps, nodes.constant(float(grid.step)))
    if grid.input_scales is not None:
        stored = nodes.stored(None, ir.tensor(grid.layout.per_input(grid.input_scales)))
        steps = nodes.computed("Mul", steps, nodes.as_floats(stored))
    return nodes.computed("Mul", nodes.computed("Mul", bent, x), steps)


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


class Unpacking:
    """The nodes that `unpacked` wrote, as found in a file."""

    def __init__(self, result: ir.Value) -> None:
        self._result, self.parts = result, [result]
        for value in self.parts:  # grows as it goes
            node = value.producer()
            sources = node.inputs if node and len(self.parts) < _MOST_VALUES else ()
            self.parts += [x for x in dict.fromkeys(sources) if x and x not in self.parts]
        rounded = (_source(x, "Floor", "Mul", "Cast") for x in self.parts)
        self.planes = [tensor for tensor in map(stored_tensor, rounded) if tensor is not None]

    @classmethod
    def of(cls, value: ir.Value) -> "Unpacking | None":
        node = value.producer()
        sides = [x.producer() if x else None for x in node.inputs] if node else []
        if [each.op_type if each else None for each in (node, *sides)] != ["Mul"] * 3:
            return None
        found = cls(value)
        nodes = [x.producer() for x in found.parts if stored_tensor(x) is None]
        is_constant = all(each and each.op_type in _OPS and not each.domain for each in nodes)
        is_whole = len(found.parts) < _MOST_VALUES and found.planes and found.shape
        return found if is_constant and is_whole else None

    @property
    def shape(self) -> tuple[int, ...]:
        reshapes = (x.producer() for x in self.parts)
        last = next((node for node in reshapes if node and node.op_type == "Reshape"), None)
        sizes = stored_tensor(last.inputs[-1]) if last else None
        shape = tuple(map(int, sizes.numpy().flat)) if sizes is not None else ()
        return shape if all(size > 0 for size in shape) else ()

    def values(self) -> Array:
        return _evaluate(self._result, {}).reshape(self.shape)


def _source(value: ir.Value | None, *ops: str) -> ir.Value | None:
    """What it comes from through the first inputs of those ops, last op first."""
    for op in ops:
        node = value.producer() if value else None
        value = node.inputs[0] if node and node.op_type == op and node.inputs else None
    return value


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

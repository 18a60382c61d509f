"""Finding weights whose rounding error a later logarithm or periodic function amplifies.

A filter bank cancels most of its input, so its rounding error shows in the logarithm of the small
remainder. A sine turns the absolute error of a large angle into an error of its result.
"""

import math
from collections.abc import Iterator, Mapping
from enum import Enum, auto
from typing import NamedTuple
from weakref import WeakKeyDictionary

from graphhalf.core.dataflow import Dataflow, Kind, Operation
from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import Codec, HalfCodec
from graphhalf.precision.guard import Hazard, value_range
from graphhalf.precision.slices import slice_norms

_AMPLIFIERS = (Kind.LOGARITHM, Kind.PERIODIC)
_LINEAR = (Kind.LINEAR, Kind.LOOKUP, Kind.ADD, Kind.SUBTRACT, Kind.BATCH_NORM, Kind.STORED)
_PRODUCTS = (Kind.MULTIPLY, Kind.DIVIDE, Kind.LAYER)
_LARGEST_SAFE_ANGLE = 16  # float16 moves it by half a percent of a radian
_MOST_OPS_FOLLOWED, _LONGEST_ACTIVATION = 100, 6


class _Stage(Enum):
    """What lies between an operation and the amplifier that it reaches."""

    DIRECT = auto()
    """Only linear ops lie in between."""
    RECTIFIED = auto()
    """A square, a ReLU or the like lies in between, so the values here can have either sign."""
    FILTERS = auto()
    """A layer lies in between. Only linear ops can still be a part of the same filter."""


class _Path(NamedTuple):
    """The way from an operation to the amplifier that it reaches."""

    amplifier: Operation
    stage: _Stage = _Stage.DIRECT
    gain: float = 1.0
    """The product of the largest constant factors on the way."""
    is_bounded: bool = True
    """True if the data that the operation is multiplied with is known to be about one."""


_PATHS = WeakKeyDictionary[Dataflow, Mapping[Operation, list[_Path]]]()


def amplified_rounding(weight: Weight, codec: Codec) -> Hazard | None:
    """Returns a hazard if the weight's result reaches such a function before any learned layer."""
    dataflow = weight.dataflow()
    if dataflow.kinds.isdisjoint(_AMPLIFIERS):
        return None
    if dataflow not in _PATHS:
        _PATHS[dataflow] = _paths_to_amplifiers(dataflow)
    for path in _PATHS[dataflow].get(weight.operation(), ()):
        is_logarithm = path.amplifier.kind == Kind.LOGARITHM
        is_harmless = _cannot_cancel if is_logarithm else _makes_small_angles
        if not (isinstance(codec, HalfCodec) and is_harmless(weight, codec, path)):
            function = "logarithm" if is_logarithm else "periodic function"
            detail = f"its result reaches the {function} {path.amplifier.name}"
            return Hazard("inexact", f"{detail}, which amplifies rounding")
    return None


def _cannot_cancel(weight: Weight, codec: HalfCodec, path: _Path) -> bool:
    """True for a positive sum of positive terms, such as a mel filter bank computes."""
    is_positive = path.stage == _Stage.DIRECT and weight.extremes.low >= 0
    return is_positive and codec.keeps_each(weight.chunks, 0.0)


def _makes_small_angles(weight: Weight, codec: HalfCodec, path: _Path) -> bool:
    size = weight.extremes.peak
    if weight.role == "kernel" and not weight.is_table:
        size = slice_norms(weight.chunks(), weight.shape, weight.layout.channel_axes).max()
    return path.is_bounded and path.gain * size <= _LARGEST_SAFE_ANGLE


def _paths_to_amplifiers(dataflow: Dataflow) -> dict[Operation, list[_Path]]:
    """Returns the paths by which each stored constant reaches an amplifier."""
    amplifiers = filter(_amplifies, dataflow.operations.values())
    waiting = [(each.operands[0], _Path(each)) for each in amplifiers]
    paths: dict[Operation, list[_Path]] = {}
    gains: dict[object, float] = {}
    for operation, path in waiting:  # grows as it goes
        key = operation, path.amplifier.kind, path.stage, path.is_bounded
        # A larger gain is followed again, up to a bound, so that a loop comes to an end.
        if min(path.gain, 1e6) > 2 * gains.get(key, -1):
            gains[key] = path.gain
            if operation.kind == Kind.STORED:
                paths.setdefault(operation, []).append(path)
            waiting += _steps_back(operation, path)
    return paths


def _steps_back(operation: Operation, path: _Path) -> Iterator[tuple[Operation, _Path]]:
    """Yields the operands that the walk back from an amplifier visits next, with their paths."""
    is_product = operation.kind in _PRODUCTS
    if is_product:  # a third operand is a bias
        yield from ((bias, path) for bias in operation.operands[2:])
    factors = operation.operands[:2] if is_product else operation.operands
    data = [each for each in factors if not each.is_constant]
    if operation.kind == Kind.LAYER and len(data) == 1:
        yield from _steps_through_layer(operation, data[0], path)
    elif operation.kind == Kind.RECTIFIER or (is_product and len(data) > 1):
        if path.stage != _Stage.FILTERS:
            yield from ((each, path._replace(stage=_Stage.RECTIFIED)) for each in data)
    elif is_product:
        is_bounded = path.is_bounded and all(map(_is_bounded, data))
        for operand in operation.operands:
            gain = path.gain * _largest_factor(operation, besides=operand)
            bounded = is_bounded if operand.is_constant else path.is_bounded
            yield operand, path._replace(gain=gain, is_bounded=bounded)
    elif operation.kind in _LINEAR:
        only_first = operation.kind in (Kind.LOOKUP, Kind.BATCH_NORM)
        sources = operation.operands[:1] if only_first else operation.operands
        yield from ((each, path) for each in sources)


def _steps_through_layer(
    layer: Operation, data: Operation, path: _Path
) -> Iterator[tuple[Operation, _Path]]:
    kernels = [operand for operand in layer.operands[:2] if operand.is_constant]
    yield from ((each, path._replace(is_bounded=_is_bounded(data))) for each in kernels)
    # A kernel with no negative value only averages, as a mel filter bank does.
    is_average = path.amplifier.kind == Kind.LOGARITHM and all(map(_is_positive, kernels))
    yield data, path if is_average else path._replace(stage=_Stage.FILTERS)


def _is_positive(constant: Operation) -> bool:
    while constant.kind == Kind.LINEAR and constant.operands:
        constant = constant.operands[0]
    return constant.chunks is not None and value_range(constant.chunks).low >= 0


def _largest_factor(product: Operation, besides: Operation | None = None) -> float:
    """Returns the largest factor by which a product or a quotient with a constant scales."""
    others = [each for each in product.operands if each is not besides and each.is_constant]
    values = others[-1].evaluate() if others and product.kind != Kind.LAYER else None
    if values is None or not values.size or values.dtype.kind != "f":
        return 1.0
    if product.kind == Kind.DIVIDE and others[-1] is product.operands[-1]:
        return 1 / (float(abs(values).min()) or 1e-30)
    return float(abs(values).max())


def _amplifies(operation: Operation) -> bool:
    if operation.kind not in _AMPLIFIERS or not operation.operands:
        return False
    if operation.kind == Kind.PERIODIC:
        return not _is_added_to_its_angle(operation)
    # The slope of log(offset + gain * x) is at most gain / offset.
    offset, source = operation.offset, operation.operands[0]
    if source.kind == Kind.ADD:
        offset += max((float(each.min()) for each in source.constant_operands()), default=0.0)
        source = next((each for each in source.operands if not each.is_constant), source)
    gain = _largest_factor(source) if source.kind in _PRODUCTS else 1.0
    return offset < gain / 2


def _is_added_to_its_angle(periodic: Operation) -> bool:
    """True for the sine in x + sin(a * x) ** 2 / a, whose error stays small against x."""
    sources, later = periodic.operands[:1], [periodic]
    for source in sources:  # grows as it goes
        if source.kind in (Kind.LINEAR, Kind.MULTIPLY) and len(sources) < _LONGEST_ACTIVATION:
            sources += (each for each in source.operands if not each.is_constant)
    for operation in later:  # grows as it goes
        for reader in operation.readers:
            if reader.kind == Kind.ADD:
                return any(each in sources for each in reader.operands)
            is_in_place = reader.kind in (Kind.LINEAR, Kind.RECTIFIER, Kind.MULTIPLY, Kind.DIVIDE)
            if is_in_place and reader not in later and len(later) < _LONGEST_ACTIVATION:
                later.append(reader)
    return False


def _is_bounded(data: Operation) -> bool:
    """True if every way back from the data ends at a function whose results are about one."""
    waiting = [data]
    for operation in waiting:  # grows as it goes
        if operation.kind in (Kind.BOUNDED, Kind.PERIODIC, Kind.BATCH_NORM):
            continue
        is_scaled = operation.kind in _PRODUCTS and not math.isclose(_largest_factor(operation), 1)
        if is_scaled or operation.kind not in (Kind.LINEAR, Kind.RECTIFIER, Kind.MULTIPLY):
            return False
        waiting += (x for x in operation.operands if not x.is_constant and x not in waiting)
        if len(waiting) > _MOST_OPS_FOLLOWED:
            return False
    return True

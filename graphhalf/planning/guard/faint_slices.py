"""Finding rows and channels that are too small for a codec, although they matter to the result.

Trained kernels often have dead channels, which do no harm as zeros. A small slice matters only if
something makes up for its size: a large input feature before it, or a large factor after it.
"""

import math
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from graphhalf.core.dataflow import Kind, Operation
from graphhalf.core.weight import Weight
from graphhalf.precision.codecs import FLOAT16, MOST_LOSS, Codec, HalfCodec
from graphhalf.precision.floats import Array
from graphhalf.precision.guard import Hazard, value_range
from graphhalf.precision.slices import root_mean_square, slice_norms

_LAYERS = (Kind.LAYER, Kind.RECURRENT_LAYER)
_KEEP_THE_SCALE = (Kind.LINEAR, Kind.ADD, Kind.SUBTRACT, Kind.RECTIFIER)
_CHANGE_THE_SCALE = (Kind.MULTIPLY, Kind.DIVIDE, Kind.BATCH_NORM)
_MOST_OPS_FOLLOWED, _MOST_SLICES = 100, 2**22
_DEAD_ROW = 1e-20  # of a typical row; not even a time in nanoseconds makes up for that
_OUTSIZED_VALUE = 16
_SMALL = 4096
_FAINT_FOR_LEVELS = 1 / 32  # of a typical row; then its values are about one step of 8 bits


def lost_slices(weight: Weight, codec: Codec) -> Hazard | None:
    """Returns a hazard if an input row or an output channel that matters would round to zero."""
    half = codec if isinstance(codec, HalfCodec) else FLOAT16  # levels are coarser still
    # No slice loses much if its largest value outweighs the worst rounding of all its values.
    slice_size = weight.count / min((size for size in weight.shape if size > 1), default=1)
    safe_peak = half.smallest / 2 * math.sqrt(slice_size) / MOST_LOSS
    is_safe = weight.extremes.faintest_peak > safe_peak or _is_bright_matrix(weight, safe_peak)
    hazard = None if is_safe else _underflow(weight, half)
    if hazard is None and codec.has_levels:
        return _rows_below_a_step(weight)
    return hazard


def _is_bright_matrix(weight: Weight, peak: float) -> bool:
    """True for a small matrix with a value above `peak` in each input row and output channel.

    One tiny value makes a small tensor seem faint, and linking a large graph for that is slow.
    """
    if len(weight.shape) != 2 or len(weight.layout.channel_axes) != 1 or weight.count > _SMALL:
        return False
    is_large = np.abs(weight.values()) > peak
    return bool(is_large.any(axis=0).all() and is_large.any(axis=1).all())


def _underflow(weight: Weight, codec: HalfCodec) -> Hazard | None:
    def measure(axes: Sequence[int]) -> tuple[Array, Array]:
        """Returns the norm of each slice, and its loss if that is more than plain rounding."""
        norms = slice_norms(weight.chunks(), weight.shape, axes)
        errors = (codec.rounded(chunk) - chunk for chunk in weight.chunks())
        losses = slice_norms(errors, weight.shape, axes)
        return norms, np.where(losses > MOST_LOSS * norms, losses, 0)

    layout = weight.layout
    if max(layout.inputs, layout.channels) > _MOST_SLICES:
        return None
    for user in _users(weight):
        before = list(_factors(user, _data_operands))
        if before:
            norms, losses = measure(_row_axes(weight, user))
            if any(factors is None for _, factors in before) and _is_live(norms, losses > 0):
                detail = f"some of its rows underflow {codec.name}, and their inputs may be large"
                return Hazard("underflow", detail)
            if source := _op_that_scales_up(before, norms, losses):
                detail = f"some of its rows underflow {codec.name}, and {source} scales them up"
                return Hazard("underflow", detail)
    if after := list(_factors_after(weight)):
        norms, losses = measure(layout.channel_axes or layout.input_axes)
        if source := _op_that_scales_up(after, norms, losses):
            detail = f"some of its channels underflow {codec.name}, and {source} scales them up"
            return Hazard("underflow", detail)
    return None


def _rows_below_a_step(weight: Weight) -> Hazard | None:
    """Returns a hazard if quantization loses small rows, since a channel's rows share one step."""
    sources = (source for user in _users(weight) for source in _factors(user, _data_operands))
    reads_an_input = any(factors is None for _, factors in sources)
    if not reads_an_input and weight.extremes.peak < _OUTSIZED_VALUE:
        return None
    norms = slice_norms(weight.chunks(), weight.shape, weight.layout.input_axes)
    is_lost = norms < _FAINT_FOR_LEVELS * root_mean_square(norms)
    if reads_an_input and _is_live(norms, is_lost):
        return Hazard("underflow", "a few levels lose its faint rows, whose inputs may be large")
    if is_lost.mean() > 0.5:
        return Hazard("underflow", "a few of its rows are so large that levels lose the others")
    return None


def _is_live(norms: Array, is_lost: Array) -> bool:
    return bool(np.any(is_lost & (norms > _DEAD_ROW * root_mean_square(norms))))


def _row_axes(weight: Weight, user: Operation) -> Sequence[int]:
    layout = weight.layout
    return (*layout.channel_axes, *layout.input_axes) if user.is_grouped else layout.input_axes


def _users(weight: Weight) -> Iterator[Operation]:
    """Yields the layers and the products that apply the weight to data."""
    waiting = [weight.operation()]
    for operation in waiting:  # grows as it goes
        for reader in operation.readers:
            if reader.is_constant or reader.kind == Kind.LINEAR:
                if reader not in waiting and len(waiting) < _MOST_OPS_FOLLOWED:
                    waiting.append(reader)
            elif reader.kind in (*_LAYERS, Kind.MULTIPLY):
                yield reader


def _data_operands(operation: Operation) -> list[Operation]:
    return [operand for operand in operation.operands if not operand.is_constant]


def _factors_after(weight: Weight) -> Iterator[tuple[str, Array | None]]:
    """Yields the factors that scale the weight itself, and those that scale what it computes."""
    users = list(_users(weight))

    def readers(operation: Operation) -> list[Operation]:
        """Returns the next ops. A batch norm counts only if it reads this as its data."""
        others = (reader for reader in operation.readers if reader not in users)
        return [x for x in others if x.kind != Kind.BATCH_NORM or x.operands[0] is operation]

    for start in (weight.operation(), *users):
        yield from _factors(start, readers)


def _factors(
    start: Operation, neighbours: Callable[[Operation], Sequence[Operation]]
) -> Iterator[tuple[str, Array | None]]:
    """Walks from `start` up to the nearest layers, and names each op that scales the values.

    With it come the factors of all the ops so far, or None for an input of the model.
    """
    reached: dict[Operation, Array] = {start: np.ones(1)}
    waiting = [start]
    for operation in waiting:  # grows as it goes
        for neighbour in neighbours(operation):
            if neighbour in reached or len(reached) > _MOST_OPS_FOLLOWED:
                continue
            factors = reached[neighbour] = reached[operation]
            if neighbour.kind == Kind.INPUT:
                yield neighbour.name, None
            elif neighbour.kind == Kind.LAYER:
                yield neighbour.name, _combined(factors, np.array([1, _kernel_peak(neighbour)]))
            elif neighbour.kind in _CHANGE_THE_SCALE:
                reached[neighbour] = _combined(factors, _own_factors(neighbour, operation))
                yield neighbour.name, reached[neighbour]
            is_normalized = neighbour.kind == Kind.BATCH_NORM and neighbour in operation.operands
            if neighbour.kind in (*_KEEP_THE_SCALE, *_CHANGE_THE_SCALE) and not is_normalized:
                waiting.append(neighbour)


def _kernel_peak(layer: Operation) -> float:
    """Returns the largest magnitude in a layer's kernel, or 1 if that is larger."""
    kernels = [operand for operand in layer.operands[:2] if operand.is_constant]
    while kernels and kernels[0].kind == Kind.LINEAR and kernels[0].operands:
        kernels = kernels[0].operands
    return max([1.0, *(value_range(x.chunks).peak for x in kernels[:1] if x.chunks)])


def _own_factors(operation: Operation, scaled: Operation) -> Array:
    """Returns the magnitudes by which a product, a quotient or a batch norm multiplies, flat."""
    operands = operation.operands
    values = [x.evaluate() if x.is_constant and x is not scaled else None for x in operands]
    with np.errstate(all="ignore"):
        match operation.kind, values:
            case Kind.BATCH_NORM, [_, np.ndarray() as scale, _, _, np.ndarray() as variance] if (
                scale.shape == variance.shape
            ):
                factors = scale / np.sqrt(variance.astype(float) + operation.offset)
            case Kind.DIVIDE, [_, np.ndarray() as divisors]:
                factors = 1 / divisors.astype(float)
            case Kind.MULTIPLY, [np.ndarray() as factors, _] | [_, np.ndarray() as factors]:
                pass
            case _:
                factors = np.ones(1)
    factors = np.abs(factors.astype(float)).ravel()
    return factors if factors.size and np.isfinite(factors).all() else np.ones(1)


def _combined(first: Array, second: Array) -> Array:
    if 1 in (first.size, second.size) or first.size == second.size:
        return np.asarray(first * second)
    return np.array([1, _spread(first) * _spread(second)])


def _spread(factors: Array) -> float:
    """Returns the ratio of the largest factor to the median of those that are not zero."""
    usual = np.quantile(factors[factors > 0], 0.5, method="lower") if factors.any() else 1
    return float(factors.max() / usual)


def _op_that_scales_up(
    sources: Sequence[tuple[str, Array | None]], norms: Array, losses: Array
) -> str | None:
    """Returns the first op whose factors make one slice's loss large against a typical slice."""
    if not losses.any():
        return None
    for name, factors in sources:
        if factors is None:
            continue
        if factors.size == norms.size > 2:
            worst, typical = (losses * factors).max(), root_mean_square(norms * factors)
        else:  # which slice gets which factor is unknown, so the worst is assumed
            worst, typical = losses.max() * _spread(factors), root_mean_square(norms)
        if worst > MOST_LOSS * typical:
            return name
    return None

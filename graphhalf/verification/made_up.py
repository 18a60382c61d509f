"""Making up seeded inputs that suit a model, for a check that is given no samples."""

import math
import re
from collections.abc import Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from graphhalf.core.running import Feed
from graphhalf.core.signature import shape_flag
from graphhalf.errors import RunError, UsageError
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Input
from graphhalf.support import limits
from graphhalf.support.text import shape_text
from graphhalf.verification.original import LoadedOriginal
from graphhalf.verification.samples import Sample, is_flag

_OPEN_SIZES = (96, 224, 32, 640, 16000, 8, 3, 1)
_MOST_VALUES_OF_AN_OPEN_INPUT = 2**22
_INTEGER_LIMITS = (256, 30, 10, 2, 1)
_MOST_VALUES_OF_A_SETTING = 4
_WHITE, _HARDLY_CHANGED, _CLEARLY_MORE, _OUT_OF_RANGE = 255, 0.2, 3, 4
_MASK = re.compile("mask", re.IGNORECASE)
_SEGMENTS = re.compile("type_id|segment_id", re.IGNORECASE)


class _Guess(NamedTuple):
    first_size: int
    """The size of a first axis that is open."""
    size: int
    """The size of every other open axis."""
    integer_limit: int


def made_up_samples(
    inputs: Sequence[Input], count: int, original: LoadedOriginal
) -> tuple[list[Sample], Feed]:
    """Returns `count` samples with positive floats, and one feed with both signs.

    Open sizes, the range of integers and the range of pixels are found by trying the original.
    """
    for tensor in inputs:
        _check_guessable(tensor)

    def feeds(guess: _Guess) -> Iterator[Feed]:
        rng = np.random.default_rng(0)
        for number in range(count + 1):
            yield {x.name: _value(x, guess, rng, is_signed=number == count) for x in inputs}

    guesses = _guesses(inputs)
    working = (
        guess for guess in guesses if len(guesses) == 1 or original.accepts(next(feeds(guess)))
    )
    *plain, signed = feeds(next(working, guesses[0]))
    if _takes_8_bit_pixels(plain[0], original):
        plain = [_with_images_times(_WHITE, feed) for feed in plain]
    return [Sample(f"noise[{n}]", partial(dict, feed)) for n, feed in enumerate(plain)], signed


def _takes_8_bit_pixels(feed: Feed, original: LoadedOriginal) -> bool:
    """Returns whether the model sees pixels up to 1 as nearly black, and those up to 255 as light.

    On a black image, rounding can look far worse than it is on any photo.
    """
    if not any(map(_is_float_image, feed.values())):
        return False

    def outputs(factor: int) -> list[Array]:
        return [x for x in original.run(_with_images_times(factor, feed)) if x.dtype.kind == "f"]

    try:
        black = outputs(0)
        if not 0 < (dim := _change(black, outputs(1))) < _HARDLY_CHANGED:
            return False
        light = outputs(_WHITE)
    except RunError:
        return False
    growths = [_size(b) / (_size(a) or 1) for a, b in zip(black, light, strict=True)]
    return _change(black, light) > _CLEARLY_MORE * dim and min(growths) < _OUT_OF_RANGE


def _change(before: Sequence[Array], after: Sequence[Array]) -> float:
    """Returns the median change of the outputs, each as a share of its larger state."""
    pairs = (sorted(pair, key=_size, reverse=True) for pair in zip(before, after, strict=True))
    return float(np.median([relative_error([large], [small]) for large, small in pairs] or 0))


def _size(value: Array) -> float:
    return float(np.linalg.norm(value.astype(np.float64)))


def _with_images_times(factor: int, feed: Feed) -> Feed:
    return {name: x * factor if _is_float_image(x) else x for name, x in feed.items()}


def _is_float_image(value: Array) -> bool:
    return value.dtype.kind == "f" and value.ndim == 4 and 3 in (value.shape[1], value.shape[3])


def _check_guessable(tensor: Input) -> None:
    if not tensor.dtype.startswith(("float", "int", "uint", "bool")):
        raise UsageError(
            f"A value for the input {tensor.name} ({tensor.dtype}) cannot be made up. "
            "Give real inputs with --samples: .npz files that hold one value for each input."
        )
    if tensor.shape is None and not is_flag(tensor):
        raise UsageError(
            f"The shape of the input {tensor.name} is unknown. Give it, as in "
            f"{shape_flag(tensor)}, or give real inputs with --samples."
        )
    if math.prod(shape := _shape(tensor, _Guess(1, 1, 1))) > limits.EXPANDED_TENSOR_VALUES:
        raise UsageError(
            f"The input {tensor.name} is {shape_text(shape)}, which is too large to make up. "
            "Give real inputs with --samples."
        )


def _guesses(inputs: Sequence[Input]) -> list[_Guess]:
    """Returns the guesses that give different feeds, the likeliest first."""
    has_integers = any(x.dtype.startswith(("int", "uint")) for x in inputs)
    sizes = [*((1, size) for size in _OPEN_SIZES), *((size, size) for size in _OPEN_SIZES)]
    guesses: dict[object, _Guess] = {}
    for first_size, size in sizes:
        for limit in _INTEGER_LIMITS if has_integers else _INTEGER_LIMITS[:1]:
            guess = _Guess(first_size, size, limit)
            shapes = tuple(_shape(tensor, guess) for tensor in inputs)
            grown = (x for x, tensor in zip(shapes, inputs, strict=True) if x != tensor.shape)
            if size == 1 or all(math.prod(x) <= _MOST_VALUES_OF_AN_OPEN_INPUT for x in grown):
                guesses.setdefault((shapes, limit), guess)
    return list(guesses.values())


def _shape(tensor: Input, guess: _Guess) -> tuple[int, ...]:
    declared = tensor.shape or ()
    is_one_image = declared in ((None, None, 1), (None, None, 3))
    open_sizes = [guess.size if is_one_image else guess.first_size, *[guess.size] * len(declared)]
    return tuple(x if own is None else own for own, x in zip(declared, open_sizes, strict=False))


def _value(tensor: Input, guess: _Guess, rng: np.random.Generator, is_signed: bool) -> Array:
    shape, dtype = _shape(tensor, guess), np.dtype(tensor.dtype)
    if is_flag(tensor):
        return np.array(False)
    if not shape:
        return np.array(min(1, guess.integer_limit - 1), dtype)
    if _MASK.search(tensor.name):
        mask = np.ones(shape, dtype)
        if is_signed:  # as if the end of a sequence were padding
            mask[..., shape[-1] - shape[-1] // 4 :] = 0
        return mask
    if dtype.kind == "f":
        values = rng.standard_normal(shape, np.float32) if is_signed else rng.random(shape, "f")
        return values.astype(dtype)
    if _SEGMENTS.search(tensor.name):
        return np.zeros(shape, dtype)
    limit = min(guess.integer_limit, 2 if dtype.kind == "b" else np.iinfo(dtype).max + 1)
    if dtype != np.uint8 and math.prod(shape) <= _MOST_VALUES_OF_A_SETTING:
        limit = min(limit, 4)  # these may be sizes, and large ones would fill the memory
    lowest = 1 if limit > 2 and dtype != np.uint8 else 0  # they may be divided by
    return rng.integers(lowest, limit, shape, dtype)

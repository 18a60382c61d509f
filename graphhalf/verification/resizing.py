"""Making an input of a second size, since many faults of OpenCV show only once the size changes."""

from collections.abc import Callable, Sequence
from itertools import product

import numpy as np

from graphhalf.core.running import Feed
from graphhalf.precision.floats import Array
from graphhalf.results import Input

_LARGEST_KEPT, _CROPPED = 512, 256
_Change = Callable[[int, int], int]
"""Gives the new size of an open axis, from its old size and its position."""

_OF_OTHER_AXES: Sequence[_Change] = (
    lambda size, axis: size + 3 + 2 * (axis % 2),  # odd for even, and no longer square
    lambda size, axis: size + 3,
    lambda size, axis: size + 32,  # many nets need a multiple of their stride
    lambda size, axis: size * 2,
    lambda size, axis: max(1, size - 3),
    lambda size, axis: size,
)


def resized(feed: Feed, inputs: Sequence[Input], accepts: Callable[[Feed], bool]) -> Feed | None:
    """Returns the feed with as many of its open sizes changed as the original accepts.

    Returns None if the model takes only one size.
    """
    declared = {tensor.name: tensor.shape for tensor in inputs}
    tried = [[value.shape for value in feed.values()]]
    for grows_the_batch, change in product((True, False), _OF_OTHER_AXES):
        shapes = [
            _changed(value.shape, declared.get(name), grows_the_batch, change)
            for name, value in feed.items()
        ]
        if shapes not in tried:
            tried.append(shapes)
            candidate = dict(zip(feed, map(_tiled, feed.values(), shapes), strict=True))
            if accepts(candidate):
                return candidate
    return None


def _changed(
    shape: tuple[int, ...],
    declared: tuple[int | None, ...] | None,
    grows_the_batch: bool,
    change: _Change,
) -> tuple[int, ...]:
    sizes = list(shape)
    for axis in (axis for axis, size in enumerate(declared or ()) if size is None and shape[axis]):
        if axis == 0 and shape[0] <= 2:
            sizes[0] += grows_the_batch
        elif (size := change(shape[axis], axis)) != shape[axis]:
            is_huge = shape[axis] > _LARGEST_KEPT and len(shape) > 3
            sizes[axis] = change(_CROPPED, axis) if is_huge else size
    return tuple(sizes)


def _tiled(value: Array, shape: tuple[int, ...]) -> Array:
    if shape == value.shape:
        return value
    rows = len(value)
    for axis, size in enumerate(shape):
        value = np.take(value, range(size), axis, mode="wrap")
    # Equal rows would hide a fault that mixes up the rows of a batch.
    if value.ndim > 1:
        added = np.flip(value[rows:], -1)
        value[rows:] = added / 2 if value.dtype.kind == "f" else added.copy()
    return value

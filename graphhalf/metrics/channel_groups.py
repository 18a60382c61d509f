"""Splitting an output into groups of channels that have a like scale.

In the error of a whole output, large channels drown small ones: a detector's box coordinates hide
whatever happens to its scores. So each group is judged by itself.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.precision.floats import Array

_GAP = 8  # groups part where one channel is this many times larger than the next smaller one
_FEW_AMONG, _MOST_RUN_LENGTHS = 10, 5
_ENOUGH_TO_TELL_SCORES, _ENOUGH_TO_TELL_A_SCALE = 64, 4
NOISE_OF_A_SIGMOID = 1e-7
"""Runtimes approximate a sigmoid to about this absolute error, which swamps tiny scores."""


class ChannelGroup(NamedTuple):
    """Some of the channels along one axis of an output."""

    axis: int
    channels: Array
    holds_scores: bool
    """True if all its values are between 0 and 1."""

    @property
    def label(self) -> str:
        """The channels in words, such as `channels 4 to 83`."""
        first, last, count = int(self.channels[0]), int(self.channels[-1]), len(self.channels)
        if count == 1:
            return f"channel {first}"
        if last - first + 1 == count:
            return f"channels {first} to {last}"
        return f"{count} channels between {first} and {last}"


class _Channels(NamedTuple):
    levels: Array
    """The scale of each channel, as a share of the largest."""
    are_scores: Array
    values_each: int


def channel_groups(values: Sequence[Array]) -> list[ChannelGroup]:
    """Returns the groups of an output, from its value on each sample. There may be none."""
    first = values[0]
    if first.dtype.kind != "f" or not first.ndim:
        return []
    best, widest = list[ChannelGroup](), 0.0
    for axis in sorted({min(1, first.ndim - 1), first.ndim - 1}):
        if (channels := _measure(values, axis)) is None:
            continue
        parts = [part for block in _blocks(channels) for part in _split(block, channels)]
        spread = 1 / max(min(channels.levels[part].max() for part in parts), 1e-30)
        if len(parts) > 1 and spread > widest:
            widest = spread
            best = [ChannelGroup(axis, x, bool(channels.are_scores[x].all())) for x in parts]
    return best


def group_errors(
    groups: Sequence[ChannelGroup], reference: Sequence[Array], candidate: Sequence[Array]
) -> list[float]:
    """Returns the relative L2 error of each group, over all samples."""
    if not groups:
        return []
    axis, sums, count = groups[0].axis, np.zeros((2, 1)), 0
    for wanted, got in zip(reference, candidate, strict=True):
        if wanted.shape != got.shape:
            return [math.inf] * len(groups)
        exact = _by_channel(wanted, axis)
        with np.errstate(all="ignore"):
            difference = _by_channel(got, axis) - exact
            sums = sums + np.array([np.einsum("ij,ij->i", x, x) for x in (difference, exact)])
        count += exact.shape[1]
    errors = []
    for group in groups:
        lost, whole = sums[:, group.channels].sum(axis=1).tolist()
        if group.holds_scores:
            lost -= min(lost, count * len(group.channels) * NOISE_OF_A_SIGMOID**2)
        if math.isfinite(lost) and whole:
            errors.append(math.sqrt(lost / whole))
        else:
            errors.append(math.inf if lost else 0.0)
    return errors


def _by_channel(value: Array, axis: int) -> Array:
    rows = np.moveaxis(value, axis, 0).astype(np.float64)
    return rows.reshape(len(rows), value.size // len(rows))


def _measure(values: Sequence[Array], axis: int) -> _Channels | None:
    """Returns None if the axis cannot hold channels that differ in scale."""
    rank, size = values[0].ndim, values[0].shape[axis]
    if size < 2:
        return None
    total, squares, nonzero = np.zeros((3, size))
    are_scores, count, is_softmax = np.ones(size, bool), 0, True
    for value in values:
        if value.ndim != rank or value.shape[axis] != size or not np.isfinite(value).all():
            return None
        rows = _by_channel(value, axis)
        total, squares = total + rows.sum(axis=1), squares + np.einsum("ij,ij->i", rows, rows)
        nonzero += np.count_nonzero(rows, axis=1)
        are_scores &= ((rows >= 0) & (rows <= 1)).all(axis=1)
        is_softmax = is_softmax and np.allclose(rows.sum(axis=0), 1, atol=1e-3)
        count += rows.shape[1]
    if count < 2 or not squares.any() or (is_softmax and are_scores.all()):
        return None
    # A channel that is near zero by chance varies as much as the others. A small one does not.
    magnitudes = np.sqrt(squares / count)
    deviations = np.sqrt(np.maximum(squares / count - (total / count) ** 2, 0))
    if deviations.max() < 1e-6 * magnitudes.max():
        return None
    levels = np.maximum(magnitudes / magnitudes.max(), deviations / deviations.max())
    # One that only just passes a ReLU on a few samples has not shown its scale.
    is_barely_active = nonzero < min(count, _ENOUGH_TO_TELL_A_SCALE)
    levels[is_barely_active & (levels < 1 / _GAP)] = 0
    return _Channels(levels, are_scores, count)


def _blocks(channels: _Channels) -> list[Array]:
    """Parts a run of scores from the channels before it, even if their scale is the same.

    The first score gets a block of its own, since it is often an objectness that gates the rest.
    """
    everything, are_scores = np.arange(len(channels.levels)), channels.are_scores
    start = int(are_scores.argmax())
    is_a_tail = start > 0 and are_scores[start:].all() and channels.levels[start] > 0
    if not is_a_tail or channels.values_each * are_scores.sum() < _ENOUGH_TO_TELL_SCORES:
        return [everything]
    return [block for block in np.split(everything, [start, start + 1]) if block.size]


def _split(block: Array, channels: _Channels) -> Iterator[Array]:
    """Parts a block at each gap in scale. Channels that are always zero join the smallest group."""
    order = block[np.argsort(-channels.levels[block], kind="stable")]
    sizes = channels.levels[order]
    gaps = np.flatnonzero((sizes[:-1] > _GAP * sizes[1:]) & (sizes[1:] > 0)) + 1
    group, *others = np.split(order, gaps)
    has_parted_scores = False
    for gap, smaller in zip(gaps, others, strict=True):
        # The scores of rare classes fade over many orders of magnitude, and are still of one kind.
        are_scores = channels.are_scores[[*group, *smaller]].all()
        is_regular = _is_regular(np.isin(block, order[:gap]))
        if (are_scores and has_parted_scores) or not is_regular or _are_strays(smaller, group):
            group = np.concatenate([group, smaller])
        else:
            yield np.sort(group)
            group, has_parted_scores = smaller, has_parted_scores or bool(are_scores)
    yield np.sort(group)


def _is_regular(is_large: Array) -> bool:
    """Tells a layout, such as x, y and score for each keypoint, from activity in random places."""
    ends = np.flatnonzero(np.diff(is_large, prepend=~is_large[0], append=~is_large[-1]))
    return len(set(np.diff(ends).tolist())) <= _MOST_RUN_LENGTHS


def _are_strays(faint: Array, others: Array) -> bool:
    """A few faint channels amid many others are rare features of the same kind."""
    is_amid = np.isin([*(faint - 1), *(faint + 1)], [*others, *faint]).all()
    return bool(is_amid) and len(others) >= _FEW_AMONG * len(faint)

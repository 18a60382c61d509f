"""Checking that freezing, converting, repairing and slimming have kept a model's function."""

from collections.abc import Sequence
from typing import NamedTuple, TypeVar

from graphhalf.core.model import Model
from graphhalf.core.running import ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.metrics.metric import Outputs
from graphhalf.precision.metrics import relative_error
from graphhalf.runtimes.base import by_output
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.lazy import mapped
from graphhalf.support.text import percent
from graphhalf.verification.layers import first_difference
from graphhalf.verification.sameness import SAME_WITHIN, difference_between, differences
from graphhalf.verification.verifier import Verifier

_MOST_SAMPLES = 16
_Item = TypeVar("_Item")


class PreparationCheck(NamedTuple):
    """How a prepared model compares with the original, before any weight is rounded."""

    problem: str | None = None
    error: float | None = None
    """The relative error, if the preparation was not meant to be exact."""


def check_preparation(
    verifier: Verifier, prepared: Model, inexact_limit: float | None, rounded: Run | None = None
) -> PreparationCheck:
    """`inexact_limit` is the error allowed, if a model in low precision now runs in float32.

    `rounded` is a run of the shrunk file. If even that equals the original, nothing more is run.
    """
    if isinstance(expected := verifier.expected(), RunError):
        return PreparationCheck()
    names, unordered = list(expected.outputs), verifier.original.output_hints.unordered
    wanted, feeds = _of_few(verifier, expected.outputs), _few(verifier, verifier.all_feeds)
    if rounded and inexact_limit is None:
        errors = differences(wanted, _of_few(verifier, rounded.outputs), unordered)
        if max(errors.values()) <= SAME_WITHIN / 2:
            return PreparationCheck()
    try:
        got = by_output(names, prepared.probe([]).run(feeds, names, {}))
    except RunError as error:
        return PreparationCheck(f"the prepared model does not run: {error}")
    if inexact_limit is None:
        difference = difference_between(wanted, got, feeds, verifier.run_original, unordered)
        is_changed = difference is not None and not difference.is_unstable
        return PreparationCheck(f"its output {difference}" if is_changed else None)

    count = min(len(verifier.samples), _MOST_SAMPLES)
    steady = [name for name in names if name not in unordered]
    worst = max((relative_error(wanted[x][:count], got[x][:count]) for x in steady), default=0.0)
    if worst <= inexact_limit:
        return PreparationCheck(error=worst)
    problem = (
        f"in float32 arithmetic it is {percent(worst)} from the original, which computes in low "
        f"precision, and --tolerance allows {percent(inexact_limit)}"
    )
    return PreparationCheck(problem, worst)


def first_changed_layer(verifier: Verifier, small: ModelFile, tolerance: float) -> str | None:
    """Returns the first layer whose value in the file differs from its value in the original."""
    original, runtime = verifier.original, OWN_RUNTIMES[small.hints.kind.runtime]
    # The last feeds have negative values or a second size, so a fault may show only there.
    for feed in (verifier.feeds[0], *verifier.all_feeds[len(verifier.samples) :]):
        layer = first_difference(
            small,
            [feed],
            tolerance,
            runtime,
            lambda file, feeds, names: original.run_inner(feeds, names),
            original.inner_names,
        )
        if layer:
            return layer
    return None


def _few(verifier: Verifier, items: Sequence[_Item]) -> Sequence[_Item]:
    """Returns the items for the first samples, and for the feeds that follow the samples."""
    count = len(verifier.samples)
    places = [*range(min(count, _MOST_SAMPLES)), *range(count, len(items))]
    return mapped(items.__getitem__, places)


def _of_few(verifier: Verifier, outputs: Outputs) -> Outputs:
    return {name: _few(verifier, values) for name, values in outputs.items()}

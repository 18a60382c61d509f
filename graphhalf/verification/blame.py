"""After a failed check: the weights that cause most of the error, or else the first wrong layer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from graphhalf.core.model import Model
from graphhalf.core.running import ModelFile, Probe, Run
from graphhalf.core.weight import Weight
from graphhalf.metrics.relative_error import RelativeError
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.precision.floats import Floats
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Verification
from graphhalf.runtimes.base import by_output
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.progress import Progress
from graphhalf.verification.layers import first_difference
from graphhalf.verification.verifier import Verifier

_MOST_NAMED, _MOST_FEEDS = 5, 4


def add_failure_cause(
    result: Verification,
    verifier: Verifier,
    small: ModelFile,
    unrounded: Model,
    changed: Mapping[str, Floats],
    progress: Progress,
) -> Verification:
    """Adds to a failed check the weights that cause the error, or else the first wrong layer.

    `unrounded` is the shrunk model in float32. `changed` holds the rounded values of its weights.
    """
    failed = [check for check in result.runtimes if check.status == "failed"]
    if all(check.problem for check in failed):  # OpenCV misreads it, and has said where
        return result
    outputs, feeds = verifier.original.signature.outputs, verifier.feeds[:_MOST_FEEDS]
    weights = [weight for weight in unrounded.weights if weight.name in changed]
    # The cause only explains the result, which no fault in finding it may cost.
    with suppress(Exception):
        probe = unrounded.probe(weights)
        if not _is_rounding(verifier, probe, changed):
            runtime, original = OWN_RUNTIMES[small.hints.kind.runtime], verifier.original
            layer = first_difference(
                small,
                feeds,
                verifier.tolerance,
                runtime,
                lambda file, some, names: original.run_inner(some, names),
                original.inner_names,
            )
            cause = (
                "The error does not come from rounding any weight, but from how the model was made."
            )
            return replace(result, first_wrong_layer=layer, warnings=(*result.warnings, cause))
        report = partial(progress, "Finding the cause")
        meter = ErrorMeter(probe, feeds, outputs, RelativeError())
        squared = meter.each(changed, verifier.tolerance / 10, report)
        shares = {name: float(errors.max()) for name, errors in squared.items()}
        return replace(result, blame=_worst(shares, verifier.tolerance))
    with suppress(Exception):  # the weights that moved most are the next best guess
        shares = {w.name: relative_error([w.values()], [changed[w.name]]) ** 2 for w in weights}
        return replace(result, blame=_worst(shares, verifier.tolerance))
    return result


def _is_rounding(verifier: Verifier, probe: Probe, changed: Mapping[str, Floats]) -> bool:
    """Whether the model passes in float32, and the changed weights alone spoil that."""
    outputs = verifier.original.signature.outputs
    exact, rounded = (
        by_output(outputs, probe.run(verifier.feeds, outputs, each)) for each in ({}, changed)
    )
    if isinstance(expected := verifier.expected(), Run) and not verifier.agrees(
        expected, Run("", exact)
    ):
        return False
    errors = (relative_error(exact[name], rounded[name]) for name in outputs)
    return max(errors) > verifier.tolerance / 2 or bool(verifier.original.opencv_outputs)


def _worst(shares: Mapping[str, float], tolerance: float) -> tuple[str, ...]:
    named: list[str] = []
    for name in sorted(shares, key=lambda name: -shares[name])[:_MOST_NAMED]:
        rest = sum(share for other, share in shares.items() if other not in named)
        if not shares[name] or (named and rest <= tolerance**2):
            break
        named.append(name)
    return tuple(named)


def changed_weights(original: Model, small: Model) -> dict[str, Floats]:
    """Reads them from a shrunk model for which there is no plan at hand."""
    stored = {weight.name: weight for weight in (*small.weights, *small.narrow_weights)}
    changed, refolded = {}, set[str]()
    for weight in original.weights:
        shrunk = stored.get(weight.name)
        if not shrunk or shrunk.shape != weight.shape or shrunk.is_compact or weight.is_compact:
            continue
        values = shrunk.values()
        if shrunk.stored_as.has_levels:
            values = _with_channel_scales(weight, values)
            refolded.update(weight.scale_takers())
        if not np.array_equal(values, weight.values(), equal_nan=True):
            changed[weight.name] = values
    return {name: values for name, values in changed.items() if name not in refolded}


def _with_channel_scales(weight: Weight, stored: Floats) -> Floats:
    """An 8-bit kernel's scales may be elsewhere in the graph. Least squares recovers them."""
    layout = weight.layout
    exact, blocks = (layout.by_channel(x).astype(np.float64) for x in (weight.values(), stored))
    energy = np.square(blocks).sum(axis=(1, 2), keepdims=True)
    scales = (exact * blocks).sum(axis=(1, 2), keepdims=True) / np.where(energy, energy, 1)
    return layout.as_stored(blocks * np.abs(scales)).astype(np.float32)

"""Finding the weights that cause most of a model's error, or else its first wrong layer."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from functools import partial

import numpy as np

from graphhalf.core.model import Model
from graphhalf.core.running import ModelFile, Probe, Run
from graphhalf.core.weight import Weight
from graphhalf.metrics.metric import Limits
from graphhalf.metrics.relative_error import RelativeError
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.precision.floats import Floats
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Verification
from graphhalf.runtimes.base import by_output
from graphhalf.support.progress import Progress
from graphhalf.verification.preparation import first_changed_layer
from graphhalf.verification.sameness import SAME_WITHIN
from graphhalf.verification.verifier import Verifier

_MOST_NAMED, _MOST_FEEDS = 5, 4
_MOST_RUNS = 64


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
    lists, feeds = verifier.original.output_hints.only_for_boxes, verifier.feeds[:_MOST_FEEDS]
    outputs = [name for name in verifier.original.signature.outputs if name not in lists]
    weights = [weight for weight in unrounded.weights if weight.name in changed]
    # The cause only explains the result, which no fault in finding it may cost.
    with suppress(Exception):
        probe = unrounded.probe(weights)
        if not _is_rounding(verifier, probe, changed):
            layer = first_changed_layer(verifier, small, verifier.tolerance)
            cause = (
                "The error does not come from rounding any weight, but from how the model was made."
            )
            return replace(result, first_wrong_layer=layer, warnings=(*result.warnings, cause))
        report = partial(progress, "Finding the cause")
        meter = ErrorMeter(probe, feeds, outputs, RelativeError(verifier.original.output_hints))
        squared = meter.each(changed, verifier.tolerance / 10, report)
        shares = {name: float(errors.max()) for name, errors in squared.items()}
        return replace(result, blame=_worst(shares, verifier.tolerance))
    with suppress(Exception):  # the weights that moved most are the next best guess
        shares = {w.name: relative_error([w.values()], [changed[w.name]]) ** 2 for w in weights}
        return replace(result, blame=_worst(shares, verifier.tolerance))
    return result


def sensitive_weights(
    verifier: Verifier,
    unrounded: Model,
    changed: Mapping[str, Floats],
    tolerance: float,
    progress: Progress,
) -> tuple[str, ...]:
    """Returns a few weights that bring the error within the tolerance if they are not rounded.

    Returns none if the error is spread over many weights. Outputs that jump on any small change,
    such as indices and lists of detections, are left out.
    """
    expected, hints = verifier.expected(), verifier.original.output_hints
    assert isinstance(expected, Run)
    floats = (name for name, values in expected.outputs.items() if values[0].dtype.kind == "f")
    if not (outputs := [name for name in floats if name not in hints.unordered]):
        return ()
    probe = unrounded.probe([weight for weight in unrounded.weights if weight.name in changed])
    meter = ErrorMeter(
        probe, verifier.feeds, outputs, RelativeError(verifier.original.output_hints)
    )
    if meter.errors(changed).max() <= tolerance:
        return ()
    report = partial(progress, "Finding sensitive weights")
    squared = meter.each(changed, tolerance / 10, report, _MOST_RUNS)
    shares = {name: float(errors.max()) for name, errors in squared.items()}
    named = _worst(shares, tolerance / 2)
    for count in range(1, len(named) + 1):
        others = {name: values for name, values in changed.items() if name not in named[:count]}
        if meter.errors(others).max() <= tolerance:
            return named[:count]
    return ()


def _is_rounding(verifier: Verifier, probe: Probe, changed: Mapping[str, Floats]) -> bool:
    """Returns whether the model passes in float32, and the changed weights alone spoil that."""
    outputs = verifier.original.signature.outputs
    exact, rounded = (
        by_output(outputs, probe.run(verifier.feeds, outputs, each)) for each in ({}, changed)
    )
    if isinstance(expected := verifier.expected(), Run):
        limits = Limits(min(verifier.tolerance, 2 * SAME_WITHIN))
        if not all(x.passed for x in verifier.compare(expected, Run("", exact), limits)):
            return False
    errors = RelativeError(verifier.original.output_hints).errors(exact, rounded)
    return errors.max() > verifier.tolerance / 2 or bool(verifier.original.opencv_outputs)


def _worst(shares: Mapping[str, float], tolerance: float) -> tuple[str, ...]:
    named: list[str] = []
    for name in sorted(shares, key=lambda name: -shares[name])[:_MOST_NAMED]:
        rest = sum(share for other, share in shares.items() if other not in named)
        if not shares[name] or (named and rest <= tolerance**2):
            break
        named.append(name)
    return tuple(named)


def changed_weights(original: Model, small: Model) -> dict[str, Floats]:
    """Returns the rounded values of each weight, read from a shrunk model that has no plan."""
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

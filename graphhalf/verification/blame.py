"""After a failed check: the few weights that cause most of the error."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from graphhalf.core.model import Model
from graphhalf.core.weight import Weight
from graphhalf.errors import MissingExtraError, RunError
from graphhalf.planning.sensitivity import ErrorMeter
from graphhalf.precision.floats import Floats
from graphhalf.precision.metrics import relative_error
from graphhalf.support.progress import Progress
from graphhalf.verification.trial import Trial

_MOST_NAMED, _MOST_FEEDS = 5, 4


def blame(
    model: Model, changed: Mapping[str, Floats], trial: Trial, progress: Progress
) -> tuple[str, ...]:
    """`changed` holds the values that the shrunk model computes with."""
    tolerance, outputs = trial.tolerance, trial.original.signature.outputs
    weights = [weight for weight in model.weights if weight.name in changed]
    try:
        meter = ErrorMeter(model.probe(weights), trial.feeds[:_MOST_FEEDS], outputs)
        squared = meter.each(changed, tolerance / 10, partial(progress, "Finding the cause"))
        shares = {name: float(errors.max()) for name, errors in squared.items()}
    except (RunError, MissingExtraError):  # then the weights that moved most are the best guess
        shares = {w.name: relative_error([w.values()], [changed[w.name]]) ** 2 for w in weights}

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
        twin = stored.get(weight.name)
        if not twin or twin.shape != weight.shape or twin.is_compact or weight.is_compact:
            continue
        values = twin.values()
        if twin.stored_as.has_levels:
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

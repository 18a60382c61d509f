"""After a failed check: the few weights that cause most of the error."""

from collections.abc import Mapping
from functools import partial

import numpy as np

from graphhalf.core.model import Target
from graphhalf.core.weight import Weight
from graphhalf.errors import MissingExtraError, RunError
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.model import FrozenTarget
from graphhalf.graphdef.storage.widening import widen_graph
from graphhalf.planning.sensitivity import Gauge
from graphhalf.precision.floats import Floats
from graphhalf.support.progress import Progress
from graphhalf.verification.comparison import relative_error
from graphhalf.verification.setup import Setup

_MOST_NAMED, _MOST_FEEDS = 5, 4


def blame(
    target: Target,
    changed: Mapping[str, Floats],
    setup: Setup,
    tolerance: float,
    progress: Progress,
) -> tuple[str, ...]:
    """`changed` holds the values that the shrunk model computes with."""
    weights = [weight for weight in target.weights if weight.name in changed]
    try:
        gauge = Gauge(target.probe(weights), setup.feeds[:_MOST_FEEDS], setup.signature.outputs)
        squared = gauge.each(changed, tolerance / 10, partial(progress, "Finding the cause"))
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


def changed_weights(original: FrozenTarget, small: Graph) -> dict[str, Floats]:
    """Reads them from a shrunk graph for which there is no plan at hand."""
    widening = widen_graph(small)
    stored = {}
    for scope in widening.graph.scopes.values():
        for name, node in scope.nodes.items():
            source = scope.origin(node, 0) if node.op == "Identity" else node
            if constant := scope.constant(source):
                stored[scope.qualified(name)] = constant

    changed, refolded = {}, set()
    for weight in original.weights:
        twin = stored.get(weight.name)
        if not twin or twin.shape != weight.shape or twin.is_compact or weight.is_compact:
            continue
        values = twin.values().astype(np.float32)
        if (before := widening.widened.get(weight.name)) and before.dtype == "quint8":
            values = _with_channel_scales(weight, values)
            refolded.update(original.vectors_changed_by(weight))
        if not np.array_equal(values, weight.values(), equal_nan=True):
            changed[weight.name] = values
    return {name: values for name, values in changed.items() if name not in refolded}


def _with_channel_scales(weight: Weight, stored: Floats) -> Floats:
    """An 8-bit kernel's scales are elsewhere in the graph. Least squares recovers them."""
    layout = weight.layout
    exact, blocks = (layout.by_channel(x).astype(np.float64) for x in (weight.values(), stored))
    energy = np.square(blocks).sum(axis=(1, 2), keepdims=True)
    scales = (exact * blocks).sum(axis=(1, 2), keepdims=True) / np.where(energy, energy, 1)
    return layout.as_stored(blocks * np.abs(scales)).astype(np.float32)

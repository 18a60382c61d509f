"""Embedding models: whether each sample keeps its nearest neighbour."""

import math
import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from graphhalf.metrics.metric import NamedSample, Outputs
from graphhalf.metrics.task import Clues, Task
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import CosineFigures, OutputCheck

_FEWEST_VALUES, _FEWEST_SAMPLES, _ROWS_AT_ONCE = 8, 3, 1024
_TIE = 1e-6


@dataclass(frozen=True)
class Embedding(Task):
    """Agreement is the share of samples whose nearest other sample, by cosine, stays the same."""

    outputs: Sequence[str]
    evidence: str
    name: str = "embed"

    def with_figures(
        self,
        check: OutputCheck,
        original: Outputs,
        candidate: Outputs,
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        before, after = _directions(original[check.name]), _directions(candidate[check.name])
        cosines = np.einsum("ij,ij->i", before, after)
        check = replace(check, cosines=CosineFigures(float(cosines.mean()), float(cosines.min())))
        # A model with a fixed batch gets copies of one image, which are no neighbours.
        _, distinct = np.unique(before.round(6), axis=0, return_index=True)
        if len(distinct) < _FEWEST_SAMPLES:
            return check
        return replace(
            check, agreement=_share_with_same_neighbour(before[distinct], after[distinct])
        )

    def errors(self, original: Outputs, candidate: Outputs) -> list[float]:
        """Returns the change of direction, against how much the samples differ from each other."""
        wanted, got = original[self.outputs[0]], candidate[self.outputs[0]]
        if not math.isfinite(relative_error(wanted, got)):
            return [math.inf]
        before, after = _directions(wanted), _directions(got)
        spread = float(np.linalg.norm(before - before.mean(axis=0)))
        return [float(np.linalg.norm(after - before)) / spread] if spread > _TIE else []


def recognize(name: str, example: Array, clues: Clues) -> Task | None:
    """Returns the task if the output is one vector for each sample, of unit length or named so."""
    if example.dtype.kind != "f" or example.ndim < 2:
        return None
    if clues.is_stated:  # whatever its shape, it is taken as one vector
        return Embedding([name], "a vector for each sample")
    if not example[0].size == max(example.shape[1:]) >= _FEWEST_VALUES:
        return None
    rows = example.reshape(len(example), -1)
    # A confident softmax has unit length too.
    if np.allclose(np.linalg.norm(rows, axis=1), 1, atol=1e-3) and abs(rows[0]).sum() > 1.1:
        return Embedding([name], "vectors of unit length")
    return Embedding([name], "the output's name") if re.search("(?i)embed", name) else None


def _directions(values: Sequence[Array]) -> Array:
    rows = np.concatenate([value.reshape(len(value), -1) for value in values]).astype(np.float64)
    return np.asarray(rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-300))


def _share_with_same_neighbour(before: Array, after: Array) -> float:
    kept = 0
    for rows in np.array_split(np.arange(len(before)), math.ceil(len(before) / _ROWS_AT_ONCE)):
        old, new, each = before[rows] @ before.T, after[rows] @ after.T, np.arange(len(rows))
        old[each, rows] = new[each, rows] = -np.inf
        kept += int(np.sum(old[each, new.argmax(axis=1)] >= old.max(axis=1) - _TIE))
    return kept / len(before)

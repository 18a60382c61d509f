"""The interface through which the check and the searches compare two models."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple, Protocol

from graphhalf.precision.floats import Array
from graphhalf.results import OutputCheck

Outputs = Mapping[str, Sequence[Array]]
"""For each output of a model, its value on each sample."""


class Limits(NamedTuple):
    """What a model has to meet in order to pass."""

    tolerance: float
    min_agreement: float | None = None


class NamedSample(Protocol):
    """What a metric knows of a sample, besides the outputs for it."""

    @property
    def name(self) -> str:
        """What the summary calls the sample."""

    @property
    def labels(self) -> tuple[int, ...]:
        """The right class of each row, if the user has given it."""


class Metric(Protocol):
    """Compares all the outputs of a candidate with those of the original."""

    def errors(self, original: Outputs, candidate: Outputs) -> Array:
        """The errors that a search minimizes. The squares of separate causes roughly add up."""

    def compare(
        self, original: Outputs, candidate: Outputs, limits: Limits, samples: Sequence[NamedSample]
    ) -> list[OutputCheck]:
        """The figures and the verdict of a check, for each output."""

    def review(self, checks: Sequence[OutputCheck], samples: Sequence[NamedSample]) -> list[str]:
        """Raises if the checks lack a figure that the user asked for. Returns any warnings."""

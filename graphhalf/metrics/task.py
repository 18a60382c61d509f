"""What a model is for, which decides what it means for two models to agree."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from graphhalf.core.model import OutputHints
from graphhalf.metrics.metric import NamedSample, Outputs
from graphhalf.precision.floats import Array
from graphhalf.results import OutputCheck
from graphhalf.support.lazy import mapped

Values = Mapping[str, Array]
"""The value of each output for one sample."""


class ImageInput(NamedTuple):
    """The model's input, if that is a batch of images. Otherwise the shape is empty."""

    shape: tuple[int, ...] = ()
    channels_last: bool = False

    @property
    def plane(self) -> tuple[int, ...]:
        """The height and the width."""
        return self.shape[1:3] if self.channels_last else self.shape[2:]

    @property
    def channels(self) -> int:
        """The number of channels."""
        return self.shape[3 if self.channels_last else 1]


class Clues(NamedTuple):
    """What a task is recognized from, besides the values of the outputs."""

    hints: OutputHints
    image: ImageInput = ImageInput()
    is_stated: bool = False
    """True if the user has named the task, so that an output only has to fit it."""


class Task:
    """One way of judging some outputs. A subclass overrides what it has to add."""

    name: str
    """The word that `--task` takes."""
    evidence: str
    """Why the task fits, in a few words."""
    outputs: Sequence[str]
    """The outputs that it reads. The first one gets its figures."""

    def with_figures(
        self,
        check: OutputCheck,
        original: Outputs,
        candidate: Outputs,
        samples: Sequence[NamedSample],
    ) -> OutputCheck:
        """Returns the check with the agreement and the other figures of the task."""
        raise NotImplementedError

    def errors(self, original: Outputs, candidate: Outputs) -> list[float]:
        """Returns smooth errors that stand for the agreement, for a search to minimize."""
        return []

    def picture(self, photo: Array, values: Values) -> Array | None:
        """Returns the result for one sample as a BGR image, if it can be shown."""
        return None


def by_sample(outputs: Outputs, names: Sequence[str]) -> Sequence[Values]:
    """Returns the values of those outputs for each sample."""
    return mapped(
        lambda *values: dict(zip(names, values, strict=True)), *map(outputs.__getitem__, names)
    )

"""Running a file in OpenCV, and comparing that with the same file in its own runtime."""

from collections.abc import Callable, Container, Sequence
from typing import NamedTuple

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.metrics.metric import Outputs
from graphhalf.runtimes.base import ModelRefused
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.verification.layouts import from_opencv
from graphhalf.verification.sameness import difference_between


class Witness(NamedTuple):
    """What a model gives in its own runtime, which is what OpenCV has to give."""

    feeds: Sequence[Feed]
    outputs: Outputs
    run_again: Callable[[Sequence[Feed]], Outputs]
    unordered: Container[str] = ()

    def on_first(self, count: int) -> "Witness":
        """Returns the witness for the first few feeds only."""
        outputs = {name: values[:count] for name, values in self.outputs.items()}
        return self._replace(feeds=self.feeds[:count], outputs=outputs)


class Trial(NamedTuple):
    """How OpenCV did on a file."""

    version: str
    run: Run | None = None
    """Its outputs in the layout of the witness, unless it refused the file."""
    problem: str | None = None
    node: str | None = None
    """The node that OpenCV's error names."""
    is_inconclusive: bool = False
    """True if the outputs cannot show whether OpenCV is right."""


def try_in_opencv(opencv: OpenCV, file: ModelFile, witness: Witness) -> Trial:
    """Runs all the feeds through one net. Raises RunError only if OpenCV itself does not work."""
    try:
        run = opencv.run(file, witness.feeds, list(witness.outputs))
    except ModelRefused as error:
        return Trial(error.version, problem=f"it cannot run the model: {error}", node=error.node)
    run = run._replace(outputs=from_opencv(witness.outputs, run.outputs, file.hints.kind))
    difference = difference_between(
        witness.outputs, run.outputs, witness.feeds, witness.run_again, witness.unordered
    )
    if difference is None:
        if any(value.size for values in witness.outputs.values() for value in values):
            return Trial(run.version, run)
        return Trial(
            run.version, run, "the outputs are empty on these inputs", is_inconclusive=True
        )
    if difference.is_unstable:
        return Trial(run.version, run, str(difference), is_inconclusive=True)
    return Trial(run.version, run, f"it misreads the model: {difference}")

"""One original and one set of inputs, with which shrunk models are compared."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial

from graphhalf.core.model import Reference
from graphhalf.core.running import Feed, Run
from graphhalf.errors import RunError
from graphhalf.metrics.choosing import TaskMetric
from graphhalf.metrics.detection import BoxDecoder, recognize
from graphhalf.metrics.metric import Limits, Outputs
from graphhalf.metrics.task import Clues, ImageInput
from graphhalf.precision.metrics import relative_error
from graphhalf.results import OutputCheck
from graphhalf.runtimes.base import Runtime, by_output
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support import optional
from graphhalf.support.files import scratch_folder
from graphhalf.support.lazy import Lazy
from graphhalf.verification.images import Preprocessing
from graphhalf.verification.original import LoadedOriginal
from graphhalf.verification.resizing import resized
from graphhalf.verification.samples import Sample


class NotFinite(RunError):
    """The original ran, and gave NaN or infinity."""


@dataclass(frozen=True, kw_only=True)
class Verifier:
    """The original, the inputs, the runtimes and the limits of a check."""

    original: Reference
    loaded: LoadedOriginal
    samples: Sequence[Sample]
    """The inputs on which the error is measured."""
    signed_feed: Feed | None = None
    """A made-up input with negative values. It is set if the samples are made up."""
    warnings: Sequence[str]
    """Warnings about the samples."""
    tolerance: float
    min_agreement: float | None = None
    limits_for_boxes: Limits
    """They take the place of those two if the original finds boxes in real samples."""
    task: str | None = None
    decode_boxes: BoxDecoder | None = None
    steps: Preprocessing | None = None
    """How images are prepared, if any sample is an image file."""
    reports_own_runtime: bool = True
    """False if --runtime leaves it out. OpenCV is still compared with it."""
    requires_own_runtime: bool = False
    opencvs: Sequence[OpenCV] = ()
    _runs: dict[OpenCV | None, Run | RunError] = field(default_factory=dict, init=False)

    @property
    def is_random(self) -> bool:
        """True if the samples are made up."""
        return self.signed_feed is not None

    @property
    def feeds(self) -> Sequence[Feed]:
        """The feed of each sample."""
        return Lazy(sample.read for sample in self.samples)

    @cached_property
    def all_feeds(self) -> Sequence[Feed]:
        """The feeds of the samples, and then others that test only whether two models are the same.

        The last one is `resized_feed`, if there is one.
        """
        signed = self.signed_feed
        extra = [signed] if signed and self.loaded.accepts(signed) else []
        extra += [self.resized_feed] if self.resized_feed else []
        return Lazy([*(x.read for x in self.samples), *(partial(dict, x) for x in extra)])

    @cached_property
    def resized_feed(self) -> Feed | None:
        """The first feed at a second size, if the model has open sizes."""
        return resized(self.feeds[0], self.original.signature.inputs, self.loaded.accepts)

    def expected(self, opencv: OpenCV | None = None) -> Run | RunError:
        """Runs the original once: on all feeds in its framework, or on the samples in OpenCV."""
        if opencv not in self._runs:
            try:
                self._runs[opencv] = self._run_original(opencv)
            except RunError as error:
                self._runs[opencv] = error
        return self._runs[opencv]

    def run_original(self, feeds: Sequence[Feed]) -> Outputs:
        """Returns the original's outputs in its own framework, and unloads it."""
        try:
            return by_output(self.original.signature.outputs, map(self.loaded.run, feeds))
        finally:
            self.loaded.unload()

    def compare(self, expected: Run, run: Run, limits: Limits) -> list[OutputCheck]:
        """Returns the metric's verdict on each output, over the samples."""
        wanted, got = (self.on_samples(each.outputs) for each in (expected, run))
        return self.metric.compare(wanted, got, limits, self.samples)

    def on_samples(self, outputs: Outputs) -> Outputs:
        """Returns the outputs without those for the feeds that are no samples."""
        return {name: values[: len(self.samples)] for name, values in outputs.items()}

    def check_questions(self) -> None:
        """Raises now, rather than after a search, if no output can answer what the user asks."""
        is_asked = self._has_labels or self.min_agreement is not None or self.task
        if is_asked and isinstance(run := self.expected(), Run):
            self.metric.review(self.compare(run, run, Limits(0)), self.samples)

    @cached_property
    def metric(self) -> TaskMetric:
        """The metric that suits the original, which the searches use too."""
        original, feed = self.original, self.feeds[0]
        images = (
            ImageInput(x.shape, original.is_channels_last(n))
            for n, x in feed.items()
            if x.ndim == 4
        )
        clues = Clues(original.output_hints, next(images, ImageInput()), self.task == "detect")
        may_detect = self.task in (None, "detect") and not self._has_labels
        # Without OpenCV there is no non-maximum suppression, which only a stated task insists on.
        may_detect &= clues.is_stated or optional.is_installed("cv2")
        found = (recognize(each, clues, self.decode_boxes) for each in self._original_outputs())
        return TaskMetric(
            original.output_hints,
            image=clues.image,
            stated=self.task,
            detection=next(filter(None, found), None) if may_detect else None,
            has_labels=self._has_labels,
            has_limit=self.min_agreement is not None,
            is_made_up=self.is_random,
        )

    @cached_property
    def limits(self) -> Limits:
        """What a shrunk model has to meet."""
        if self.finds_boxes:
            return self.limits_for_boxes
        return Limits(self.tolerance, self.min_agreement)

    @cached_property
    def finds_boxes(self) -> bool:
        """True for a detector that finds boxes in real samples, and so is judged by them."""
        if self.is_random or not (detection := self.metric.detection):
            return False
        return any(
            self.metric.tasks(outputs) and detection.finds_boxes(outputs)
            for outputs in self._original_outputs()
        )

    def _original_outputs(self) -> Iterator[Outputs]:
        """Yields the original's outputs in its framework, after any that only OpenCV can give."""
        cannot_run = isinstance(self.expected(), RunError) and self.original.is_own_file
        opencvs = self.opencvs[:1] if self.original.opencv_outputs or cannot_run else ()
        runs = [run for run in map(self.expected, (*opencvs, None)) if isinstance(run, Run)]
        return (self.on_samples(run.outputs) for run in runs)

    @property
    def _has_labels(self) -> bool:
        return any(sample.labels for sample in self.samples)

    def _run_original(self, opencv: OpenCV | None) -> Run:
        original, runtime = self.original, opencv or OWN_RUNTIMES[self.original.runtime]
        check_installed(runtime)
        try:
            if opencv is None:
                run = Run("", self.run_original(self.all_feeds))
            else:
                with scratch_folder() as scratch:
                    outputs = original.opencv_outputs or original.signature.outputs
                    run = opencv.run(original.file(scratch), self.feeds, outputs)
        except RunError as error:
            raise RunError(f"{runtime.name} cannot run the original: {error}") from error
        for output, values in run.outputs.items():
            if relative_error(values, values):
                raise NotFinite(
                    f"in {runtime.name}, the original's {output} is NaN or infinite on these inputs"
                )
        return run


def check_installed(runtime: Runtime) -> None:
    """Raises a RunError that names the extra, if this Python lacks the runtime."""
    if runtime.package and not optional.is_installed(runtime.package):
        command = optional.install_command(runtime.package)
        raise RunError(f"{runtime.name} is not installed; in your graphhalf clone, run `{command}`")

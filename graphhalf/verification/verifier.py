"""One original and one set of inputs, against which shrunk models are tried in each runtime."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.releases import USE_ONNX
from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import MissingExtraError, RunError
from graphhalf.metrics.choosing import metric_for
from graphhalf.metrics.metric import Limits, Metric
from graphhalf.precision.floats import Array
from graphhalf.precision.metrics import relative_error
from graphhalf.results import OutputCheck, RuntimeCheck, Verification
from graphhalf.runtimes.base import ModelRefused, Runtime
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support import optional
from graphhalf.support.files import scratch_folder
from graphhalf.support.lazy import Lazy
from graphhalf.support.progress import Progress, tracked
from graphhalf.support.text import listed
from graphhalf.verification.images import Preprocessing
from graphhalf.verification.layers import first_difference
from graphhalf.verification.layouts import in_layout_of
from graphhalf.verification.samples import Sample

_RUNTIMES_DIFFER_BY = 0.02
_SAME_WITHIN = 1e-6


class _Skipped(Exception):
    def __init__(self, reason: str, version: str | None = None) -> None:
        super().__init__(reason)
        self.version = version
        """Set if the runtime tried the shrunk model, and cannot run it."""


class _NotFinite(RunError):
    """The original ran, and gave NaN or infinity."""


def is_numeric_failure(result: Verification) -> bool:
    """As opposed to a model that does not load, which other storage would not mend."""
    return not result.passed and all(c.outputs for c in result.runtimes if c.status == "failed")


@dataclass(frozen=True, kw_only=True)
class Verifier:
    original: Reference
    samples: Sequence[Sample]
    is_random: bool
    warnings: Sequence[str]
    """About the samples."""
    tolerance: float
    min_agreement: float | None = None
    steps: Preprocessing | None = None
    """Set if any sample is an image file."""
    runtimes: Sequence[Runtime]
    """Those to try the shrunk model in."""
    required: Collection[str]
    """The names of those that may not be skipped."""
    _runs: dict[Runtime | None, Run | RunError] = field(default_factory=dict, init=False)

    @property
    def feeds(self) -> Sequence[Feed]:
        return Lazy(sample.read for sample in self.samples)

    def verify(self, small: ModelFile, progress: Progress) -> Verification:
        checks, warnings = [], [*self.original.warnings, *self.warnings]
        for runtime in tracked(self.runtimes, "Verifying", progress):
            try:
                if missing := _not_installed(runtime.name, runtime.package):
                    raise _Skipped(missing)
                check = self._in_opencv if runtime.name == "opencv" else self._in_own_runtime
                checks.append(check(runtime, small, warnings))
            except _Skipped as skip:
                if runtime.name in self.required:
                    raise RunError(f"The check in {runtime.name} cannot be run: {skip}.") from skip
                checks.append(
                    RuntimeCheck(runtime.name, "skipped", skip.version, problem=str(skip))
                )
        if all(check.status == "skipped" for check in checks):
            reasons = " ".join(f"{check.runtime}: {check.problem}." for check in checks)
            raise RunError(f"No runtime could run the check. {reasons}")
        outputs = [output for check in checks for output in check.outputs]
        if outputs and all(output.relative_error is not None for output in outputs):
            warnings += self.metric.review(outputs, self.samples)
        return Verification(
            passed=all(check.status != "failed" for check in checks),
            tolerance=self.tolerance,
            samples=len(self.samples),
            random_input=self.is_random,
            runtimes=tuple(checks),
            warnings=tuple(dict.fromkeys(warnings)),
            min_agreement=self.min_agreement,
        )

    def expected(self, opencv: Runtime | None = None) -> Run | RunError:
        """What the original gives in its own framework, or in that OpenCV."""
        if opencv not in self._runs:
            try:
                self._runs[opencv] = self._run_original(opencv)
            except RunError as error:
                self._runs[opencv] = error
        return self._runs[opencv]

    def agrees(self, expected: Run, run: Run | RunError) -> bool:
        """Whether two runs of what should be the same model give the same."""
        limits = Limits(min(self.tolerance, _RUNTIMES_DIFFER_BY))
        return isinstance(run, Run) and all(x.passed for x in self.compare(expected, run, limits))

    def compare(
        self, expected: Run, run: Run, limits: Limits, any_layout: bool = True
    ) -> list[OutputCheck]:
        """The metric's verdict on each output. `any_layout` allows for another order of axes."""
        wanted, got = expected.outputs, run.outputs
        if any_layout:
            got = {name: in_layout_of(wanted[name], got[name]) for name in wanted}
        return self.metric.compare(wanted, got, limits, self.samples)

    def check_questions(self) -> None:
        """Raises now, rather than after a search, if no output can answer what is asked."""
        is_asked = self._has_labels or self.min_agreement is not None
        if is_asked and isinstance(run := self.expected(), Run):
            self.metric.review(self.compare(run, run, Limits(0)), self.samples)

    @cached_property
    def metric(self) -> Metric:
        """The metric that suits the original, which a search for a size uses too."""
        has_limit = self.min_agreement is not None
        example = self.feeds[0]
        return metric_for(self.original, example, has_labels=self._has_labels, has_limit=has_limit)

    @property
    def _has_labels(self) -> bool:
        return any(sample.labels for sample in self.samples)

    def _in_own_runtime(
        self, runtime: Runtime, small: ModelFile, warnings: list[str]
    ) -> RuntimeCheck:
        if isinstance(expected := self.expected(), RunError):
            raise _Skipped(str(expected))
        try:
            run = runtime.run(small, self.feeds, list(expected.outputs))
        except RunError as error:
            return _refusal(runtime.name, self.original.runtime, error)
        return self._checked(runtime.name, expected, run, warnings)

    def _in_opencv(self, opencv: Runtime, small: ModelFile, warnings: list[str]) -> RuntimeCheck:
        """OpenCV can misread the original too, so its own framework is the better witness."""
        original = self.original
        if original.is_cut:
            raise _Skipped("it takes input only at a Placeholder")
        fed = [name for name in self.feeds[0] if name in original.optional_inputs]
        if fed and not small.hints.kind.opencv_feeds_defaults:
            raise _Skipped(f"it cannot feed optional inputs; try samples without {listed(fed)}")
        is_comparable = small.hints.kind.runtime == original.runtime
        if obstacle := small.hints.opencv_obstacle:
            is_deeper = is_comparable and isinstance(own := self.expected(opencv), RunError)
            raise _Skipped(f"{own}. {USE_ONNX}" if is_deeper else obstacle)
        expected = self.expected(opencv if original.opencv_outputs else None)
        if isinstance(expected, _NotFinite):  # so any number from OpenCV would be a misreading
            raise _Skipped(str(expected))
        if isinstance(expected, RunError) and is_comparable and original.is_own_file:
            expected, unconfirmed = self.expected(opencv), expected
            if isinstance(expected, Run) and not original.opencv_outputs:
                warnings.append(f"OpenCV was only compared with itself, because {unconfirmed}.")
        if isinstance(expected, RunError):
            raise _Skipped(str(expected))
        is_own = expected is self._runs.get(opencv)

        def runs_the_original() -> bool:
            return is_own or (is_comparable and self.agrees(expected, self.expected(opencv)))

        source = opencv.name if is_own else original.runtime
        try:
            run = opencv.run(small, self.feeds, list(expected.outputs))
        except RunError as error:
            if runs_the_original():
                return _refusal(opencv.name, source, error)
            remedy = f". {USE_ONNX}" if small.hints.kind.opencv_alternative else ""
            raise _Skipped(f"it cannot run this model: {error}{remedy}", _version(error)) from error
        check = replace(self._checked(opencv.name, expected, run, warnings), reference=source)
        # A wide tolerance would let a misreading through, as if it were rounding.
        is_near = check.status == "passed" and self.agrees(expected, run)
        if is_near or is_own or not (misreading := self._misreading(opencv, small, run)):
            return check
        if opencv.name in self.required or runs_the_original():
            return replace(check, status="failed", problem=misreading)
        warnings.append(f"Do not deploy this on OpenCV {run.version}: {misreading}.")
        return replace(check, status="skipped", problem=misreading)

    def _misreading(self, opencv: Runtime, small: ModelFile, run: Run) -> str | None:
        """None if OpenCV computes what the file says, so that the file itself is at fault."""
        own = OWN_RUNTIMES[small.hints.kind.runtime]
        try:
            if self.agrees(own.run(small, self.feeds, list(run.outputs)), run):
                return None
        except (RunError, MissingExtraError):
            return None
        tolerance = min(self.tolerance, _RUNTIMES_DIFFER_BY)
        layer = first_difference(small, self.feeds, tolerance, opencv, own.run)
        place = f"first at {layer}" if layer else "at a layer that was not found"
        return f"it misreads the model, {place}"

    def _checked(self, name: str, expected: Run, run: Run, warnings: list[str]) -> RuntimeCheck:
        limits, source = Limits(self.tolerance, self.min_agreement), self.original.runtime
        checks = self.compare(expected, run, limits, any_layout=name != source)
        hints, inputs_differ = self.original.output_hints, self._inputs_differ()
        for check in checks:
            if weakness := _weakness(check.name, expected.outputs[check.name], inputs_differ):
                warnings.append(weakness)
            if check.name in hints.unordered and not check.passed:
                warnings.append(
                    "A detection can come or go on a tiny change of its score. For a steadier "
                    "check, give --outputs from before non-maximum suppression"
                    + (f", such as {listed(hints.steadier)}." if hints.steadier else ".")
                )
        is_passed = all(check.passed for check in checks)
        return RuntimeCheck(
            name, "passed" if is_passed else "failed", run.version, source, (*checks,)
        )

    def _run_original(self, opencv: Runtime | None) -> Run:
        original = self.original
        name = opencv.name if opencv else original.runtime
        if not opencv and (missing := _not_installed(name, OWN_RUNTIMES[name].package)):
            raise RunError(missing)
        try:
            if opencv is None:
                run = original.run(self.feeds)
            else:
                with scratch_folder() as scratch:
                    outputs = original.opencv_outputs or original.signature.outputs
                    run = opencv.run(original.file(scratch), self.feeds, outputs)
        except RunError as error:
            raise RunError(f"{name} cannot run the original: {error}") from error
        for output, values in run.outputs.items():
            if relative_error(values, values):
                raise _NotFinite(
                    f"in {name}, the original's {output} is NaN or infinite on these inputs"
                )
        return run

    def _inputs_differ(self) -> bool:
        first, others = self.feeds[0], self.feeds[1:]
        return not first or any(
            not np.array_equal(first[name], feed[name]) for feed in others for name in first
        )


def _weakness(name: str, reference: Sequence[Array], inputs_differ: bool) -> str | None:
    """Why agreeing on this output would prove little."""
    first = reference[0]
    if not any(values.size for values in reference):
        return f"The original's {name} is empty on every sample, so it proves nothing."
    if inputs_differ and relative_error([first] * len(reference), reference) <= _SAME_WITHIN:
        return f"The original's {name} does not depend on the input, so it proves little."
    return None


def _not_installed(name: str, package: str | None) -> str | None:
    if package is None or optional.is_installed(package):
        return None
    command = optional.install_command(package)
    return f"{name} is not installed; in your graphhalf clone, run `{command}`"


def _refusal(name: str, source: str, error: RunError) -> RuntimeCheck:
    problem = f"it runs the original, but not the shrunk model: {error}"
    return RuntimeCheck(name, "failed", _version(error), source, problem=problem)


def _version(error: RunError) -> str | None:
    return error.version if isinstance(error, ModelRefused) else None

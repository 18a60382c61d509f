"""Checking a shrunk file in one installation of OpenCV."""

import math
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from graphhalf.core.releases import as_failure, release_of
from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.metrics.metric import Outputs
from graphhalf.results import OutputCheck, ReleaseResult, RuntimeCheck
from graphhalf.runtimes.base import ModelRefused
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.files import scratch_folder
from graphhalf.support.text import listed, percent
from graphhalf.verification.diagnosis import Diagnosis, FixSizes
from graphhalf.verification.layouts import from_opencv
from graphhalf.verification.opencv_trial import Trial, Witness, try_in_opencv
from graphhalf.verification.sameness import SAME_WITHIN
from graphhalf.verification.verifier import NotFinite, Verifier, check_installed

_Verdict = tuple[RuntimeCheck, ReleaseResult | None]
_TIMES_THE_ROUNDING = 3


@dataclass(frozen=True)
class OpenCVCheck:
    """A release is right if it gives what the file's own runtime gives for the same file.

    If it is not, the check fails where the user has named the release, or where the release ran the
    original rightly. Otherwise the release is only marked as failing.
    """

    verifier: Verifier
    opencv: OpenCV
    small: ModelFile
    own_check: RuntimeCheck
    own_run: Run | None
    fix_sizes: FixSizes | None

    def run(self) -> _Verdict:
        """Returns the figures against the original, and the release's state if it was run."""
        try:
            self._check_feasible()
            if self.own_run and not self.verifier.original.opencv_outputs:
                check, release = self._against_own_runtime(self.own_run)
            else:
                check, release = self._against_the_original()
        except RunError as error:
            return RuntimeCheck(self.opencv.name, "skipped", problem=str(error)), None
        compatibility = self.small.hints.compatibility
        fault = compatibility.fault_in(release.release)
        if release.state != "failing" and fault and fault.is_silent:
            release = as_failure(release.release, fault, compatibility, release.version)
            if self.opencv.is_named:
                check = replace(check, status="failed", problem=_with_node(release))
        return check, release

    def _check_feasible(self) -> None:
        original, hints = self.verifier.original, self.small.hints
        check_installed(self.opencv)
        if hints.opencv_obstacle:
            raise RunError(hints.opencv_obstacle)
        if original.is_cut:
            raise RunError("it takes input only at a Placeholder")
        fed = [name for name in self.verifier.feeds[0] if name in original.optional_inputs]
        if fed and not hints.kind.opencv_feeds_defaults:
            raise RunError(f"it cannot feed optional inputs; try samples without {listed(fed)}")

    def _against_own_runtime(self, own: Run) -> tuple[RuntimeCheck, ReleaseResult]:
        verifier, expected = self.verifier, self.verifier.expected()
        assert isinstance(expected, Run)

        def run_again(feeds: Sequence[Feed]) -> Outputs:
            runtime = OWN_RUNTIMES[self.small.hints.kind.runtime]
            return runtime.run(self.small, feeds, list(own.outputs)).outputs

        unordered = verifier.original.output_hints.unordered
        witness = Witness(verifier.all_feeds, own.outputs, run_again, unordered)
        trial = try_in_opencv(self.opencv, self.small, witness)
        check = self._compared(expected, trial, verifier.original.runtime)
        release = ReleaseResult(release_of(trial.version), "right", trial.version)
        if trial.problem is None:
            return check, release
        if trial.is_inconclusive:
            release = replace(release, state="not_checked", problem=trial.problem)
            return replace(check, status="skipped", problem=trial.problem), release

        has_second_size = verifier.resized_feed is not None
        diagnosis = Diagnosis(self.opencv, self.small, witness, verifier.original, self.fix_sizes)
        release = diagnosis.of(trial, has_second_size)
        problem = _with_node(release)
        original = witness._replace(outputs=expected.outputs, run_again=verifier.run_original)
        if self.opencv.is_named:
            return replace(check, status="failed", problem=problem), release
        if self._runs_the_original(original):
            problem = (
                f"it runs the original, but not the shrunk model; {problem}. If you do not deploy "
                f"on this release, leave it out with --runtime {self.own_check.runtime}"
            )
            return replace(check, status="failed", problem=problem), release
        return replace(check, status="skipped", problem=problem), release

    def _runs_the_original(self, witness: Witness) -> bool:
        """For a `.pb` that graphhalf froze, the float32 graph stands for the original."""
        original = self.verifier.original
        with suppress(RunError), scratch_folder() as scratch:
            if original.is_own_file or self.small.hints.kind.runtime == original.runtime:
                return try_in_opencv(self.opencv, original.file(scratch), witness).problem is None
        return False

    def _against_the_original(self) -> tuple[RuntimeCheck, ReleaseResult]:
        """Checks a file that its own runtime cannot judge, as with a text graph of the user's."""
        verifier, original = self.verifier, self.verifier.original
        has_own_net = bool(original.opencv_outputs)
        expected = verifier.expected(self.opencv if has_own_net else None)
        is_comparable = original.is_own_file and self.small.hints.kind.runtime == original.runtime
        # Where the original gives NaN, any number from OpenCV would be a misreading.
        if isinstance(expected, RunError) and not isinstance(expected, NotFinite) and is_comparable:
            expected, source = verifier.expected(self.opencv), self.opencv.name
        else:
            source = self.opencv.name if has_own_net else original.runtime
        if isinstance(expected, RunError):
            raise expected
        try:
            run = self.opencv.run(self.small, verifier.feeds, list(expected.outputs))
        except ModelRefused as refusal:
            is_failure = self.opencv.is_named or source == self.opencv.name
            trial = Trial(refusal.version, problem=f"it cannot run the shrunk model: {refusal}")
            check = self._compared(expected, trial, source)
            check = replace(check, status="failed" if is_failure else "skipped")
            return replace(check, problem=trial.problem), self._failing(trial)
        wanted = verifier.on_samples(expected.outputs)
        run = run._replace(outputs=from_opencv(wanted, run.outputs, self.small.hints.kind))
        check = self._compared(expected, trial := Trial(run.version, run), source)

        unordered = original.output_hints.unordered
        error = _worst_error(x for x in check.outputs if x.name not in unordered)
        rounding = _worst_error(self.own_check.outputs)
        release = ReleaseResult(release_of(run.version), "right", run.version)
        is_explained = error <= _TIMES_THE_ROUNDING * rounding + 2 * SAME_WITHIN
        if has_own_net and not is_explained and self.own_check.outputs:
            problem = f"it is {percent(error)} off, and rounding explains only {percent(rounding)}"
            check = replace(check, status="failed", problem=problem)
            return check, self._failing(trial._replace(problem=problem))
        if not is_explained or not (has_own_net or source == original.runtime):
            problem = f"it was not compared with {self.own_check.runtime} on the same file"
            release = replace(release, state="not_checked", problem=problem)
        return check, release

    def _failing(self, trial: Trial) -> ReleaseResult:
        release, known = release_of(trial.version), self.small.hints.compatibility
        node = known.suspects.get(release) or None
        return ReleaseResult(release, "failing", trial.version, node, trial.problem, known.remedy)

    def _compared(self, expected: Run, trial: Trial, source: str) -> RuntimeCheck:
        limits = self.verifier.limits
        outputs = self.verifier.compare(expected, trial.run, limits) if trial.run else []
        is_passed = all(output.passed for output in outputs)
        return RuntimeCheck(
            self.opencv.name,
            "passed" if is_passed else "failed",
            trial.version,
            source,
            (*outputs,),
        )


def _with_node(release: ReleaseResult) -> str:
    return f"{release.problem}, first at {release.node}" if release.node else str(release.problem)


def _worst_error(outputs: Iterable[OutputCheck]) -> float:
    errors = (math.inf if x.relative_error is None else x.relative_error for x in outputs)
    return max(errors, default=0.0)

"""One original and one set of inputs, against which shrunk models are tried in each runtime."""

import tempfile
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np

from graphhalf.core.model import Reference
from graphhalf.core.releases import USE_ONNX
from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.results import OutputCheck, RuntimeCheck, Verification
from graphhalf.runtimes.base import Runtime
from graphhalf.support import optional
from graphhalf.support.progress import Progress, tracked
from graphhalf.support.text import listed
from graphhalf.verification import comparison

_RANDOM = "Random input is weak evidence, either way. Give real inputs with --samples."


class _Skipped(Exception):
    pass


def is_numeric_failure(result: Verification) -> bool:
    """As opposed to a model that does not load, which other storage would not mend."""
    return not result.passed and all(c.outputs for c in result.runtimes if c.status == "failed")


@dataclass(frozen=True, kw_only=True)
class Trial:
    original: Reference
    feeds: Sequence[Feed]
    is_random: bool
    tolerance: float
    runtimes: Mapping[str, Runtime]
    chosen: Sequence[str]
    """The runtimes to try the shrunk model in."""
    required: Collection[str]
    """Those that may not be skipped."""
    _references: dict[str, Run | RunError] = field(default_factory=dict, init=False)

    def judge(self, small: ModelFile, progress: Progress) -> Verification:
        checks, warnings = [], [*self.original.warnings, *[_RANDOM] * self.is_random]
        for name in tracked(self.chosen, "Verifying", progress):
            try:
                checks.append(self._check(name, small, warnings))
            except _Skipped as reason:
                if name in self.required:
                    raise RunError(f"The check in {name} cannot be run: {reason}.") from reason
                checks.append(RuntimeCheck(name, "skipped", problem=str(reason)))
        if all(check.status == "skipped" for check in checks):
            reasons = " ".join(f"{check.runtime}: {check.problem}." for check in checks)
            raise RunError(f"No runtime could run the check. {reasons}")
        return Verification(
            passed=all(check.status != "failed" for check in checks),
            tolerance=self.tolerance,
            samples=len(self.feeds),
            random_input=self.is_random,
            runtimes=tuple(checks),
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def _check(self, name: str, small: ModelFile, warnings: list[str]) -> RuntimeCheck:
        # OpenCV gives its own reference where it has an original of the same kind to run.
        is_converted = small.loading.kind.runtime != self.original.runtime
        has_own = name == "opencv" and self.original.is_own_file and not is_converted
        source = name if has_own else self.original.runtime
        for needed in (name, source):
            if (package := self.runtimes[needed].package) and not optional.is_installed(package):
                command = optional.install_command(package)
                raise _Skipped(
                    f"{needed} is not installed; in your graphhalf clone, run `{command}`"
                )
        if isinstance(reference := self._reference(source), RunError):
            remedy = f". {USE_ONNX}" if has_own else ""
            raise _Skipped(f"{source} cannot run the original: {reference}{remedy}")
        if name == "opencv" and small.loading.opencv_obstacle:
            raise _Skipped(small.loading.opencv_obstacle)
        is_cross = name == "opencv" and not has_own
        try:
            run = self.runtimes[name].run(small, self.feeds, list(reference.outputs))
        except RunError as error:
            if is_cross and (is_converted or isinstance(self._reference(name), RunError)):
                # There is no sign that shrinking is the cause.
                remedy = "" if is_converted else f". {USE_ONNX}"
                raise _Skipped(f"it cannot run this model: {error}{remedy}") from error
            problem = f"it runs the original, but not the shrunk model: {error}"
            return RuntimeCheck(name, "failed", None, source, problem=problem)

        checks = [self._compare(n, reference, run, is_cross, warnings) for n in reference.outputs]
        is_passed = all(check.passed for check in checks)
        return RuntimeCheck(
            name, "passed" if is_passed else "failed", run.version, source, (*checks,)
        )

    def _compare(
        self, output: str, reference: Run, run: Run, any_layout: bool, warnings: list[str]
    ) -> OutputCheck:
        wanted, got = reference.outputs[output], run.outputs[output]
        if any_layout:
            got = comparison.in_layout_of(wanted, got)
        if is_unordered := output in self.original.unordered:
            got = comparison.in_row_order_of(wanted, got)
        is_scores = output in self.original.class_scores
        check = comparison.check_output(output, wanted, got, self.tolerance, is_scores)
        warnings += filter(None, [comparison.weakness(output, wanted, self._inputs_differ())])
        if is_unordered and not check.passed:
            heads = self.original.steadier_outputs
            warnings.append(
                "A detection can come or go on a tiny change of its score. For a steadier check, "
                "give --outputs from before non-maximum suppression"
                + (f", such as {listed(heads)}." if heads else ".")
            )
        return check

    def _reference(self, name: str) -> Run | RunError:
        if name not in self._references:
            try:
                self._references[name] = self._run_original(name)
            except RunError as error:
                self._references[name] = error
        return self._references[name]

    def _run_original(self, name: str) -> Run:
        if name == self.original.runtime:
            return self.original.run(self.feeds)
        with tempfile.TemporaryDirectory(prefix="graphhalf-") as scratch:
            file = self.original.file(Path(scratch))
            return self.runtimes[name].run(file, self.feeds, self.original.opencv_outputs)

    def _inputs_differ(self) -> bool:
        first, *others = self.feeds
        return not first or any(
            not np.array_equal(first[name], feed[name]) for feed in others for name in first
        )

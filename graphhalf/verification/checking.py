"""The check of one shrunk file: in its own runtime, and then in each OpenCV."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from graphhalf.core.releases import release_states
from graphhalf.core.running import ModelFile, Run
from graphhalf.errors import RunError
from graphhalf.precision.metrics import relative_error
from graphhalf.results import OutputCheck, RuntimeCheck, Verification
from graphhalf.runtimes.own import OWN_RUNTIMES
from graphhalf.support.progress import Progress, tracked
from graphhalf.support.text import listed
from graphhalf.verification.diagnosis import FixSizes, with_working_releases
from graphhalf.verification.in_opencv import OpenCVCheck
from graphhalf.verification.verifier import Verifier, check_installed

_CONSTANT_WITHIN = 1e-6


class Checked(NamedTuple):
    """The result of a check, with what the file gave in its own runtime, if that ran it."""

    result: Verification
    own_run: Run | None


def run_check(
    verifier: Verifier, small: ModelFile, progress: Progress, fix_sizes: FixSizes | None = None
) -> Checked:
    """Compares a shrunk file with the original. Raises RunError if a required check cannot run.

    `fix_sizes` lets a failure in OpenCV be traced to open sizes.
    """
    progress("Checking the result", 0, 1)
    own_check, own_run = _in_own_runtime(verifier, small)
    if own_check.status == "skipped" and verifier.requires_own_runtime:
        raise _cannot_run(own_check)
    checks, releases = [own_check] if verifier.reports_own_runtime else [], []
    warnings = [*verifier.original.warnings, *verifier.warnings]
    for opencv in tracked(verifier.opencvs, "Checking in OpenCV", progress):
        check, release = OpenCVCheck(verifier, opencv, small, own_check, own_run, fix_sizes).run()
        if check.status == "skipped" and opencv.is_named:
            raise _cannot_run(check)
        checks.append(check)
        releases += [release] if release else []
        if check.reference == opencv.name and not verifier.original.opencv_outputs:
            warnings.append(f"OpenCV was only compared with itself, because {own_check.problem}.")
    if all(check.status == "skipped" for check in checks):
        reasons = " ".join(f"{check.runtime}: {check.problem}." for check in checks)
        remedy = " Real inputs with --samples may help." if _may_be_the_inputs(verifier) else ""
        raise RunError(f"No runtime could run the check. {reasons}{remedy}")

    outputs = [output for check in checks for output in check.outputs]
    if outputs and all(output.relative_error is not None for output in outputs):
        warnings += verifier.metric.review(outputs, verifier.samples)
    hints = small.hints
    states = release_states(hints.kind.opencv_releases, hints.compatibility, releases)
    result = Verification(
        passed=all(check.status != "failed" for check in checks),
        tolerance=verifier.limits.tolerance,
        samples=len(verifier.samples),
        random_input=verifier.is_random,
        runtimes=tuple(checks),
        warnings=tuple(dict.fromkeys([*warnings, *_weaknesses(verifier, outputs)])),
        min_agreement=verifier.limits.min_agreement,
        opencv=with_working_releases(states),
    )
    return Checked(result, own_run)


def is_numeric_failure(result: Verification) -> bool:
    """Returns whether a check failed on the outputs alone, which wider storage may mend."""
    failed = [check for check in result.runtimes if check.status == "failed"]
    return bool(failed) and all(check.outputs and not check.problem for check in failed)


def _in_own_runtime(verifier: Verifier, small: ModelFile) -> tuple[RuntimeCheck, Run | None]:
    runtime, source = OWN_RUNTIMES[small.hints.kind.runtime], verifier.original.runtime
    try:
        check_installed(runtime)
        if isinstance(expected := verifier.expected(), RunError):
            raise expected
    except RunError as error:
        return RuntimeCheck(runtime.name, "skipped", problem=str(error)), None
    try:
        run = runtime.run(small, verifier.all_feeds, list(expected.outputs))
    except RunError as error:
        problem = f"it runs the original, but not the shrunk model: {error}"
        return RuntimeCheck(runtime.name, "failed", None, source, problem=problem), None
    outputs = verifier.compare(expected, run, verifier.limits)
    is_passed = all(output.passed for output in outputs)
    check = RuntimeCheck(
        runtime.name, "passed" if is_passed else "failed", run.version, source, tuple(outputs)
    )
    return check, run


def _cannot_run(check: RuntimeCheck) -> RunError:
    return RunError(f"The check in {check.runtime} cannot be run: {check.problem}.")


def _may_be_the_inputs(verifier: Verifier) -> bool:
    return verifier.is_random and "is not installed" not in str(verifier.expected())


def _weaknesses(verifier: Verifier, checks: Sequence[OutputCheck]) -> Iterator[str]:
    """Yields a warning for each output on which agreeing proves little, or is unlikely."""
    hints = verifier.original.output_hints
    if any(check.name in hints.unordered and not (check.passed or check.task) for check in checks):
        yield (
            "A detection can come or go on a tiny change of its score. For a steadier "
            "check, give --outputs from before non-maximum suppression"
            + (f", such as {listed(hints.steadier)}." if hints.steadier else ".")
        )
    if isinstance(expected := verifier.expected(), RunError):
        return
    first, others = verifier.feeds[0], verifier.feeds[1:]
    inputs_differ = not first or any(
        not np.array_equal(first[name], feed[name]) for feed in others for name in first
    )
    outputs, weak = verifier.on_samples(expected.outputs), []
    for name in (name for name in outputs if name not in hints.only_for_boxes):
        values = outputs[name]
        if not any(each.size for each in values):
            weak.append(f"The original's {name} is empty on every sample, so it proves nothing.")
        elif (
            inputs_differ and relative_error([values[0]] * len(values), values) <= _CONSTANT_WITHIN
        ):
            weak.append(f"The original's {name} does not depend on the input, so it proves little.")
    # In a check that nobody asked for, a table of anchors beside other outputs is no news.
    is_unasked = verifier.is_random and verifier.tolerance == math.inf
    yield from weak if len(weak) == len(outputs) or not is_unasked else ()

"""What the terminal and the HTML page both say about a result."""

import math
import shlex
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace

from graphhalf.results import Accuracy, OutputCheck, ReleaseResult, ShrinkResult, Verification
from graphhalf.support.text import byte_size, counted, figure, joined, percent

REASONS = {
    "selected": "",
    "widened": "",
    "budget": "chosen for the budget",
    "small": "too small for 8 bits",
    "not_kernel": "only kernels go to 8 bits",
    "not_selected": "not selected: small, or outside --ops",
    "keep": "named by --keep",
    "would_grow": "the file would not get smaller",
    "overflow": "would overflow",
    "underflow": "would underflow",
    "non_finite": "NaN or infinity",
    "unsupported": "the runtime needs a wider type",
    "inexact": "has to stay exact",
    "sensitive": "float16 would cost too much",
}
"""The words for each reason in a plan, as they are said of a group of weights."""

FOR_SAFETY = ("overflow", "underflow", "non_finite", "unsupported", "inexact", "sensitive")

CHECK_HEADER = ("runtime", "output", "error", "max abs", "agreement", "result")
CHECK_FIGURES = (2, 3, 4)
BLAME = "These weights cause most of the error. To leave them as they are, add:"
_STATES = {"right": "ran and was right in", "failing": "fails in", "not_checked": "not checked in"}


def opencv_states(releases: Sequence[ReleaseResult]) -> str:
    """Returns one line that gives the state of every release."""
    parts = []
    for state, words in _STATES.items():
        if names := [each.release for each in releases if each.state == state]:
            parts.append(f"{words} {joined(names)}")
    can_check = any(each.state == "not_checked" and not each.version for each in releases)
    return f"OpenCV: {'; '.join(parts)}{' (--opencv all would check)' if can_check else ''}."


def release_problems(releases: Sequence[ReleaseResult]) -> list[str]:
    """Returns a line for each problem, with its node and remedy, once for all that share it."""
    groups = defaultdict[ReleaseResult, list[str]](list)
    for each in (each for each in releases if each.problem):
        groups[replace(each, release="", version=None)].append(each.release)
    lines = []
    for found, names in groups.items():
        place = f", at {found.node}" if found.node else ""
        lines.append(
            f"OpenCV {joined(names)}{place}: {found.problem}. {found.remedy or ''}".strip()
        )
    return lines


def repair_count(result: ShrinkResult) -> str:
    """Returns a line that counts the repairs, and says what any that is not exact has cost."""
    line = f"Made {counted(len(result.repairs), 'repair')} for OpenCV."
    if all(repair.is_exact for repair in result.repairs):
        return line
    error = result.verification.preparation_error if result.verification else None
    change = "an amount that was not measured" if error is None else percent(error)
    return f"{line} The model now computes in float32, which changes its outputs by {change}."


def worst_output(result: Verification) -> OutputCheck | None:
    """Returns the output with the largest error, in the first runtime that measured any."""
    outputs = next((check.outputs for check in result.runtimes if check.outputs), ())
    return max(outputs, key=lambda output: output.worst_error or 0, default=None)


def error_line(result: Verification) -> str:
    """Returns the error of a check that has passed, with what it was measured on."""
    check, worst = next(check for check in result.runtimes if check.outputs), worst_output(result)
    assert worst
    group = f" for {worst.worst_group}" if worst.worst_error != worst.relative_error else ""
    error = f"Output error: {percent(worst.worst_error)}{group}"
    return f"{error}, in {check.runtime} {check.version}. {verdict(result)}."


def task_lines(result: Verification) -> list[str]:
    """Returns for each task what it was recognized by, and its figures on the worst output."""
    by_task = defaultdict[str, list[OutputCheck]](list)
    for output in (output for check in result.runtimes for output in check.outputs):
        if output.task:
            by_task[output.task].append(output)
    lines = []
    for task, outputs in by_task.items():
        worst = min(outputs, key=lambda x: (x.agreement or 0, x.psnr or 0))
        # What a model finds in noise says nothing, unless the user has set a limit on it.
        is_telling = not result.random_input or result.min_agreement is not None
        figures = f": {_task_figures(worst)}" if is_telling else ""
        lines.append(f"Task {task}, from {worst.evidence}{figures}.")
    return lines


def _task_figures(output: OutputCheck) -> str:
    agreement = share(output.agreement)
    if boxes := output.boxes:
        if not boxes.count:
            return "the original finds no confident box"
        scores = "" if boxes.score_change is None else f", scores {boxes.score_change:+.3f}"
        kept = f"kept {agreement} of {boxes.count:,} confident box{'es' * (boxes.count > 1)}"
        return f"{kept}, invented {boxes.invented:.1%}{scores}"
    if masks := output.masks:
        return f"mean IoU {agreement}, and {share(masks.worst_iou)} for class {masks.worst_class}"
    if cosines := output.cosines:
        kept = "" if output.agreement is None else f"{agreement} keep their nearest neighbour, "
        return f"{kept}mean cosine {cosines.mean:.5f}, least {cosines.least:.5f}"
    if output.psnr is not None:
        return f"PSNR {output.psnr:.1f} dB"
    return f"{agreement} keep their class"


def has_limits(result: Verification) -> bool:
    """Returns whether the check could have failed on its figures."""
    return math.isfinite(result.tolerance) or result.min_agreement is not None


def verdict(result: Verification) -> str:
    """Returns whether the check passed, on which inputs, and with which limits."""
    inputs = counted(result.samples, "random input" if result.random_input else "sample")
    limits = [f"a tolerance of {100 * result.tolerance:g}%"] * math.isfinite(result.tolerance)
    if result.min_agreement is not None:
        limits.append(f"an agreement of at least {100 * result.min_agreement:g}%")
    if result.passed and not limits and result.random_input:
        return f"Measured on {inputs}; --samples takes real ones"
    if result.passed and not limits:
        return f"Measured on {inputs}. To set a limit, give --tolerance or --min-agreement"
    outcome = "passed" if result.passed else "FAILED"
    return f"Check {outcome} on {inputs}" + (f", with {joined(limits)}" if limits else "")


def check_rows(result: Verification) -> list[list[str]]:
    """Returns a row under `CHECK_HEADER` for each output in each runtime."""
    passed = "ok" if has_limits(result) else "ran"
    without_figures = [
        [f"{check.runtime} {check.version}", "-", "-", "-", "-", "FAILED: see below"]
        for check in result.runtimes
        if check.status == "failed" and not check.outputs
    ]
    rows = [
        [
            f"{check.runtime} {check.version}",
            output.name,
            percent(output.worst_error),
            figure(output.max_abs_error),
            share(output.agreement),
            passed if output.passed else f"FAILED: {output.problem}",
        ]
        for check in result.runtimes
        for output in check.outputs
    ]
    return rows + without_figures


def share(value: float | None) -> str:
    """Returns a share as a percentage, which is never rounded up to 100%."""
    return "-" if value is None else f"{value if value == 1 else min(value, 0.999):.1%}"


def accuracies(result: Verification) -> list[str]:
    """Returns a line on top-1 for each output, once for all the runtimes that agree on it."""
    runtimes = defaultdict[tuple[str, Accuracy], list[str]](list)
    for check in result.runtimes:
        for output in check.outputs:
            if output.accuracy:
                runtimes[output.name, output.accuracy].append(check.runtime)
    return [
        f"Top-1 of {name} on {counted(top.samples, 'labelled sample')}"
        + (f" in {joined([*dict.fromkeys(where)])}" if len(runtimes) > 1 else "")
        + f": {top.before:.1%} -> {top.after:.1%}, a change of "
        f"{100 * (top.after - top.before):+.1f} +/- {100 * top.margin:.1f} points (95% confidence)"
        for (name, top), where in runtimes.items()
    ]


def share_of_the_original(result: ShrinkResult) -> str:
    """Returns the size of all the files that must be shipped, as a share of the original's."""
    files = ", with its text graph" if result.bytes_to_ship > result.bytes_after else ""
    return f"{result.bytes_to_ship / result.bytes_before:.1%} of the size{files}"


def other_sizes(result: ShrinkResult) -> list[str]:
    """Returns lines on a data file and on the zipped size, which the headline leaves out."""
    ship = f"It is over 2 GB, so its weights are in {result.data_file}. Keep the two together."
    return [ship] * bool(result.data_file) + _zipped_size(result)


def _zipped_size(result: ShrinkResult) -> list[str]:
    if (size := result.zipped_bytes) is None:
        return []
    return [f"Zipped: {byte_size(size)} ({size / result.bytes_before:.1%} of the size)"]


def runtime_problems(result: Verification) -> list[str]:
    """Returns a line for each runtime that failed or was skipped, unless its release says why."""
    explained = {release.version for release in result.opencv if release.problem} - {None}
    problems = []
    for check in (check for check in result.runtimes if check.problem):
        if check.version not in explained or check.runtime != "opencv":
            name = f"{check.runtime} {check.version or ''}".strip()
            problems.append(f"{name} {check.status}: {check.problem}")
    if result.first_wrong_layer:
        problems.append(f"The first layer that differs is {result.first_wrong_layer}.")
    return problems


def keep_flag(result: Verification) -> str:
    """Returns the flag that keeps the blamed weights, ready to paste."""
    return f"--keep {shlex.join(result.blame)}"

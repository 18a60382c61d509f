"""What the terminal and the HTML page both say about a result."""

import math
import shlex
from collections import defaultdict
from collections.abc import Sequence

from graphhalf.results import Accuracy, ShrinkResult, Verification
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
}
"""Each reason in a plan, as said of a group of weights."""

FOR_SAFETY = ("overflow", "underflow", "non_finite", "unsupported", "inexact")

CHECK_HEADER = ("runtime", "output", "error", "max abs", "agreement", "result")
CHECK_FIGURES = (2, 3, 4)
BLAME = "The weights most to blame, to leave as they are:"


def promise(releases: Sequence[str]) -> str:
    if not releases:
        return "It is not known to run in any release of OpenCV."
    return f"It runs in OpenCV {joined(releases)}."


def has_limits(result: Verification) -> bool:
    return math.isfinite(result.tolerance) or result.min_agreement is not None


def verdict(result: Verification) -> str:
    inputs = counted(result.samples, "random input" if result.random_input else "sample")
    limits = [f"a tolerance of {100 * result.tolerance:g}%"] * math.isfinite(result.tolerance)
    if result.min_agreement is not None:
        limits.append(f"an agreement of at least {100 * result.min_agreement:g}%")
    if result.passed and not limits:
        return f"Measured on {inputs}. To set a limit, give --tolerance or --min-agreement"
    outcome = "passed" if result.passed else "FAILED"
    return f"Check {outcome} on {inputs}" + (f", with {joined(limits)}" if limits else "")


def check_rows(result: Verification) -> list[list[str]]:
    return [
        [
            f"{check.runtime} {check.version}",
            output.name,
            percent(output.relative_error),
            figure(output.max_abs_error),
            share(output.agreement),
            ("ok" if has_limits(result) else "ran")
            if output.passed
            else f"FAILED: {output.problem}",
        ]
        for check in result.runtimes
        for output in check.outputs
    ]


def share(value: float | None) -> str:
    """Only all of them is written as 100%."""
    return "-" if value is None else f"{value if value == 1 else min(value, 0.999):.1%}"


def accuracies(result: Verification) -> list[str]:
    """Once for all the runtimes that give the same."""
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
    """The size of all the files that must be shipped, against that of the original."""
    files = ", with its text graph" if result.bytes_to_ship > result.bytes_after else ""
    return f"{result.bytes_to_ship / result.bytes_before:.1%} of the size{files}"


def other_sizes(result: ShrinkResult) -> list[str]:
    """What the headline leaves out."""
    ship = f"It is over 2 GB, so its weights are in {result.data_file}. Keep the two together."
    return [ship] * bool(result.data_file) + _zipped_size(result)


def _zipped_size(result: ShrinkResult) -> list[str]:
    if (size := result.zipped_bytes) is None:
        return []
    return [f"Zipped: {byte_size(size)} ({size / result.bytes_before:.1%} of the size)"]


def runtime_problems(result: Verification) -> list[str]:
    names = ((" ".join(filter(None, [c.runtime, c.version])), c) for c in result.runtimes)
    problems = [f"{name} {check.status}: {check.problem}" for name, check in names if check.problem]
    if result.first_wrong_layer:
        problems.append(f"The first layer that differs is {result.first_wrong_layer}.")
    return problems


def keep_flag(result: Verification) -> str:
    return f"--keep {shlex.join(result.blame)}"

"""What the terminal and the HTML page both say about a result."""

import shlex
from collections.abc import Sequence

from graphhalf.results import Verification
from graphhalf.support.text import counted, figure, joined

REASONS = {
    "selected": "",
    "widened": "",
    "budget": "chosen for the error budget",
    "small": "too small for 8 bits",
    "not_kernel": "only kernels go to 8 bits",
    "not_selected": "not selected by --ops",
    "keep": "named by --keep",
    "would_grow": "the file would not get smaller",
    "overflow": "would overflow",
    "underflow": "would underflow",
    "non_finite": "NaN or infinity",
    "unsupported": "OpenCV needs more precision",
    "inexact": "has to stay exact",
}
"""Each reason in a plan, as said of a group of weights."""

FOR_SAFETY = ("overflow", "underflow", "non_finite", "unsupported", "inexact")

CHECK_HEADER = ("runtime", "output", "relative L2", "max abs", "top-1", "result")
CHECK_FIGURES = (2, 3, 4)
BLAME = "The weights most to blame, to leave as they are:"


def promise(releases: Sequence[str]) -> str:
    if not releases:
        return "It is not known to run in any release of OpenCV."
    return f"It runs in OpenCV {joined(releases)}."


def verdict(result: Verification) -> str:
    inputs = counted(result.samples, "random input" if result.random_input else "sample")
    outcome = "passed" if result.passed else "FAILED"
    return f"Check {outcome} on {inputs}, with a tolerance of {result.tolerance:g}"


def check_rows(result: Verification) -> list[list[str]]:
    return [
        [
            f"{check.runtime} {check.version}",
            output.name,
            figure(output.relative_error),
            figure(output.max_abs_error),
            "-" if output.top1_agreement is None else f"{output.top1_agreement:.1%}",
            "ok" if output.passed else f"FAILED: {output.problem}",
        ]
        for check in result.runtimes
        for output in check.outputs
    ]


def runtime_problems(result: Verification) -> list[str]:
    names = ((" ".join(filter(None, [c.runtime, c.version])), c) for c in result.runtimes)
    problems = [f"{name} {check.status}: {check.problem}" for name, check in names if check.problem]
    if result.first_wrong_layer:
        problems.append(f"The first layer that differs is {result.first_wrong_layer}.")
    return problems


def keep_flag(result: Verification) -> str:
    return f"--keep {shlex.join(result.blame)}"

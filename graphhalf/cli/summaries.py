"""Results of shrinking and verifying, as a few lines of text."""

import math
from collections import defaultdict
from collections.abc import Sequence

from graphhalf.cli.terminal import Terminal
from graphhalf.report import wording
from graphhalf.results import Budget, ShrinkResult, Verification, WeightResult
from graphhalf.support.text import byte_size, counted, percent

_NAMED_ONE_BY_ONE = (*wording.FOR_SAFETY, "budget")
_MOST_NAMED = 8
_BAR_WIDTH = 30


def warn_about(verification: Verification, terminal: Terminal) -> None:
    for warning in verification.warnings:
        terminal.warning(warning)


def show_shrink(result: ShrinkResult, terminal: Terminal) -> None:
    failed = result.verification is not None and not result.verification.passed
    state = "" if result.written else " (not written)" if failed else " (dry run)"
    frozen = (
        "" if result.input_format in ("frozen graph", "text graph", "ONNX model") else " frozen"
    )
    terminal.line(f"{result.input} -> {result.output or 'no output'}{state}", bold=True)
    terminal.line(
        f"{byte_size(result.bytes_before)}{frozen} -> {byte_size(result.bytes_after)} "
        f"({result.bytes_after / result.bytes_before:.1%} of the size)",
        bold=True,
    )
    _show_weights(result.weights, terminal)
    for saving in result.further_savings:
        terminal.line(f"--ops {' '.join(saving.ops)} would save {byte_size(saving.bytes)} more.")
    if result.budget:
        terminal.line()
        _show_budget(result.budget, result.bytes_before, terminal)
    if result.verification:
        terminal.line()
        show_verification(result.verification, terminal)
    if failed:
        return
    terminal.line()
    for note in result.notes:
        terminal.line(note)
    terminal.line(wording.promise(result.opencv_releases), bold=True)
    if result.opencv_line:
        terminal.line(result.opencv_line, bold=True)


def show_verification(result: Verification, terminal: Terminal) -> None:
    terminal.line(wording.verdict(result), bold=True)
    if rows := wording.check_rows(result):
        terminal.table([wording.CHECK_HEADER, *rows], right=wording.CHECK_FIGURES)
    for problem in wording.runtime_problems(result):
        terminal.line(f"  {problem}")
    if result.blame:
        terminal.line(wording.BLAME)
        terminal.line(f"  {wording.keep_flag(result)}", bold=True)


def _show_weights(weights: Sequence[WeightResult], terminal: Terminal) -> None:
    groups: defaultdict[tuple[str, str], list[WeightResult]] = defaultdict(list)
    for weight in sorted(weights, key=lambda weight: -weight.bytes_before):
        groups[weight.storage, weight.reason].append(weight)

    rows = []
    for (storage, reason), group in sorted(groups.items(), key=lambda g: g[0][0] == "float32"):
        before = byte_size(sum(weight.bytes_before for weight in group))
        after = byte_size(sum(weight.bytes_after for weight in group))
        is_kept = storage == "float32" and reason != "widened"
        action = f"kept {storage}" if is_kept or reason == "keep" else f"to {storage}"
        size = before if before == after else f"{before} -> {after}"
        rows.append([counted(len(group), "weight"), action, size, wording.REASONS[reason]])
    terminal.table(rows, right=[0, 2])

    for reason in _NAMED_ONE_BY_ONE:
        group = groups.get(("float32", reason), [])
        for weight in group[:_MOST_NAMED]:
            terminal.line(f"  {weight.name} stays float32: {weight.detail}")
        if len(group) > _MOST_NAMED:
            terminal.line(f"  and {len(group) - _MOST_NAMED:,} more; --report and --json list all")


def _show_budget(budget: Budget, bytes_before: int, terminal: Terminal) -> None:
    terminal.line("Size against error, on the samples that guided the search", bold=True)
    rows = []
    for point in sorted({*budget.curve, budget.chosen}, key=lambda point: point.bytes):
        share = point.bytes / bytes_before
        bar = "#" * math.ceil(min(share, 1) * _BAR_WIDTH)
        mark = "<- chosen" if point == budget.chosen else ""
        rows.append([percent(point.error), byte_size(point.bytes), f"{share:.1%}", bar, mark])
    terminal.table([["error", "size", "", "", ""], *rows], right=[0, 1, 2])

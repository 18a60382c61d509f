"""Results of shrinking and verifying, as a few lines of text."""

import math
from collections import defaultdict
from collections.abc import Sequence

from graphhalf.cli.terminal import Terminal
from graphhalf.report import wording
from graphhalf.results import Budget, ShrinkResult, Verification, WeightResult
from graphhalf.sources.detect import Format
from graphhalf.support.text import byte_size, counted, listed, percent

_NAMED = (*wording.FOR_SAFETY, "budget")
_MOST_EXPLAINED = 3
_BAR_WIDTH = 30


def warn_about(verification: Verification, terminal: Terminal) -> None:
    for warning in verification.warnings:
        terminal.warning(warning)


def show_shrink(result: ShrinkResult, terminal: Terminal, *, failed: bool) -> None:
    state = "" if result.written else " (not written)" if failed else " (dry run)"
    frozen = " frozen" if Format(result.input_format).needs_freezing else ""
    terminal.line(f"{result.input} -> {result.output or 'no output'}{state}", bold=True)
    terminal.line(
        f"{byte_size(result.bytes_before)}{frozen} -> {byte_size(result.bytes_to_ship)} "
        f"({wording.share_of_the_original(result)})",
        bold=True,
    )
    for line in wording.other_sizes(result):
        terminal.line(line)
    _show_weights(result.weights, terminal)
    for saving in result.further_savings:
        terminal.line(f"--ops {' '.join(saving.ops)} would save {byte_size(saving.bytes)} more.")
    if result.slim_saving:
        terminal.line(f"--slim would save about {byte_size(result.slim_saving)} more.")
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
    for line in filter(None, (*result.preprocessing, result.opencv_line)):
        terminal.line(line, bold=True)


def show_verification(result: Verification, terminal: Terminal) -> None:
    terminal.line(wording.verdict(result), bold=True)
    if rows := wording.check_rows(result):
        terminal.table([wording.CHECK_HEADER, *rows], right=wording.CHECK_FIGURES)
    for line in (*wording.runtime_problems(result), *wording.accuracies(result)):
        terminal.line(f"  {line}")
    if result.blame:
        terminal.line(wording.BLAME)
        terminal.line(f"  {wording.keep_flag(result)}", bold=True)


def _show_weights(weights: Sequence[WeightResult], terminal: Terminal) -> None:
    groups: defaultdict[tuple[str, str], list[WeightResult]] = defaultdict(list)
    for weight in sorted(weights, key=lambda weight: -weight.bytes_before):
        groups[weight.storage, weight.reason].append(weight)

    rows = []
    for (storage, reason), group in sorted(groups.items(), key=lambda g: g[1][0].bits):
        before = byte_size(sum(weight.bytes_before for weight in group))
        after = byte_size(sum(weight.bytes_after for weight in group))
        is_kept = storage == "float32" and reason != "widened"
        action = f"kept {storage}" if is_kept or reason == "keep" else f"to {storage}"
        size = before if before == after else f"{before} -> {after}"
        rows.append([counted(len(group), "weight"), action, size, wording.REASONS[reason]])
    terminal.table(rows, right=[0, 2])

    for reason in _NAMED:
        group = groups.get(("float32", reason), [])
        if len(group) > _MOST_EXPLAINED:
            names = listed([weight.name for weight in group], most=2)
            terminal.line(f"  {names} stay float32; --report and --json say why for each")
        else:
            for weight in group:
                terminal.line(f"  {weight.name} stays float32: {weight.detail}")


def _show_budget(budget: Budget, bytes_before: int, terminal: Terminal) -> None:
    terminal.line("What other budgets would buy", bold=True)
    size = "zipped" if budget.zipped else "size"
    rows = [["error", "agreement" * (budget.chosen.agreement is not None), size, "", "", ""]]
    for point in sorted({*budget.curve, budget.chosen}, key=lambda point: point.bytes):
        share = point.bytes / bytes_before
        agreement = "" if point.agreement is None else wording.share(point.agreement)
        bar = "#" * math.ceil(min(share, 1) * _BAR_WIDTH)
        mark = "<- chosen" if point == budget.chosen else ""
        rows.append(
            [percent(point.error), agreement, byte_size(point.bytes), f"{share:.1%}", bar, mark]
        )
    terminal.table(rows, right=[0, 1, 2, 3])

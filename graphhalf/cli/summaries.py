"""Results of shrinking and verifying, as a few lines of text."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence

from graphhalf.cli.terminal import Terminal
from graphhalf.report import wording
from graphhalf.results import Budget, ReleaseResult, ShrinkResult, Verification, WeightResult
from graphhalf.sources.detect import Format
from graphhalf.support.text import byte_size, counted, listed, percent

_MOST_ROWS = 3
_BAR_WIDTH = 30


def warn_about(verification: Verification, terminal: Terminal) -> None:
    """Prints the warnings of a check."""
    for warning in verification.warnings:
        terminal.warning(warning)


def show_shrink(result: ShrinkResult, terminal: Terminal, *, failed: bool, verbose: bool) -> None:
    """Prints about a dozen lines, or with `verbose` every detail."""
    state = "" if result.written else " (dry run)"
    state = " (not written)" if failed else state
    frozen = " frozen" if Format(result.input_format).needs_freezing else ""
    terminal.line(f"{result.input} -> {result.output or 'no output'}{state}", bold=True)
    terminal.line(
        f"{byte_size(result.bytes_before)}{frozen} -> {byte_size(result.bytes_to_ship)} "
        f"({wording.share_of_the_original(result)})",
        bold=True,
    )
    for line in wording.other_sizes(result):
        terminal.line(line)
    _show_weights(result.weights, terminal, verbose)
    savings = [
        f"--ops {' '.join(saving.ops)} would save {byte_size(saving.bytes)} more."
        for saving in result.further_savings
    ]
    if result.slim_saving:
        savings.append(f"--slim would save about {byte_size(result.slim_saving)} more.")
    if savings:
        terminal.line(" ".join(savings))
    if result.repairs:
        terminal.line(wording.repair_count(result))
        terminal.table([[x.node, x.description] for x in result.repairs if verbose])
    if result.budget and (verbose or failed):
        _show_budget(result.budget, result.bytes_before, terminal)

    if result.verification is None:
        terminal.line(result.not_checked or "")
        _show_releases(result.opencv, terminal)
    elif verbose or failed:
        show_verification(result.verification, terminal)
    else:
        terminal.line(wording.error_line(result.verification), bold=True)
        _show_remarks(result.verification, terminal)
    if result.budget and result.verification:
        terminal.line("The search used the other samples, so they do not count in these figures.")
    for note in result.notes:
        terminal.line(note)
    if failed:
        return
    for line in filter(None, (*result.preprocessing, result.opencv_line)):
        terminal.line(line, bold=True)


def show_verification(result: Verification, terminal: Terminal) -> None:
    """Prints the verdict, the figures of each output in each runtime, and any cause of failure."""
    terminal.line(wording.verdict(result), bold=True)
    if rows := wording.check_rows(result):
        terminal.table([wording.CHECK_HEADER, *rows], right=wording.CHECK_FIGURES)
    _show_remarks(result, terminal)
    if result.blame:
        terminal.line(wording.BLAME)
        terminal.line(f"  {wording.keep_flag(result)}", bold=True)


def _show_releases(releases: Sequence[ReleaseResult], terminal: Terminal) -> None:
    """Prints the state of each release of OpenCV, and then why any of them fails."""
    terminal.line(wording.opencv_states(releases), bold=True)
    for line in wording.release_problems(releases):
        terminal.line(f"  {line}")


def _show_remarks(result: Verification, terminal: Terminal) -> None:
    for line in (
        *wording.task_lines(result),
        *wording.accuracies(result),
        *wording.runtime_problems(result),
    ):
        terminal.line(f"  {line}")
    _show_releases(result.opencv, terminal)


def _show_weights(weights: Sequence[WeightResult], terminal: Terminal, verbose: bool) -> None:
    groups: defaultdict[tuple[str, str], list[WeightResult]] = defaultdict(list)
    for weight in sorted(weights, key=lambda weight: (weight.bits, -weight.bytes_before)):
        groups[weight.storage, weight.reason].append(weight)

    rows = []
    for (storage, reason), group in groups.items():
        before = byte_size(sum(weight.bytes_before for weight in group))
        after = byte_size(sum(weight.bytes_after for weight in group))
        is_kept = storage == "float32" and reason != "widened"
        action = f"kept {storage}" if is_kept or reason == "keep" else f"to {storage}"
        size = before if before == after else f"{before} -> {after}"
        rows.append([counted(len(group), "weight"), action, size, wording.REASONS[reason]])
    if verbose or len(rows) <= _MOST_ROWS:
        terminal.table(rows, right=[0, 2])
    else:
        counts = Counter(weight.storage for group in groups.values() for weight in group)
        parts = ", ".join(f"{count} {storage}" for storage, count in counts.items())
        terminal.line(f"  {counted(len(weights), 'weight')}: {parts}")

    reasons = (*wording.FOR_SAFETY, *(["budget"] if verbose else []))
    kept = [weight for reason in reasons for weight in groups.get(("float32", reason), [])]
    if verbose or len(kept) <= _MOST_ROWS:
        for weight in kept:
            terminal.line(f"  {weight.name} stays float32: {weight.detail}")
    else:
        names = listed([weight.name for weight in kept], most=2)
        terminal.line(f"  {names} stay float32; --verbose says why for each")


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

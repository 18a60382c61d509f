"""Printing. Everything goes out as plain text, because names from a model are not to be trusted."""

import json
import time
from collections.abc import Collection, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TextIO

from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.text import printable

_SECONDS_BEFORE_BAR = 0.5
_BOLD, _RED, _YELLOW = "1", "1;31", "33"


class Terminal:
    """Standard output for results, and standard error for warnings, errors and progress."""

    def __init__(self, out: TextIO, err: TextIO, *, colour: bool = True) -> None:
        self.out, self._err, self._colour = out, err, colour
        self.quiet = False

    def line(self, text: str = "", *, bold: bool = False) -> None:
        """Prints a line of the summary, unless the run is quiet."""
        if not self.quiet:
            self._write(self.out, text, _BOLD if bold else None)

    def table(self, rows: Sequence[Sequence[str]], *, right: Collection[int] = ()) -> None:
        """Prints indented columns. Those whose numbers are in `right` are aligned to the right."""
        cells = [[printable(cell) for cell in row] for row in rows]
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        for row in cells:
            padded = (
                cell.rjust(width) if column in right else cell.ljust(width)
                for column, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            self.line(("  " + "  ".join(padded)).rstrip())

    def json(self, result: object) -> None:
        """Prints a result as JSON."""
        from graphhalf.report.data import as_data  # NumPy loads later, with the collector paused

        self.out.write(json.dumps(as_data(result), indent=2, allow_nan=False) + "\n")
        self.out.flush()

    def warning(self, text: str) -> None:
        """Prints a warning to standard error."""
        self._write(self._err, f"warning: {text}", _YELLOW)

    def error(self, text: str) -> None:
        """Prints an error to standard error."""
        self._write(self._err, f"error: {text}", _RED)

    @contextmanager
    def progress(self) -> Iterator[Progress]:
        """Shows a progress bar on a terminal, once the job has proved slow."""
        if self.quiet or not self._err.isatty():
            yield no_progress
            return
        started = time.monotonic()
        bar: Progress | None = None

        def report(stage: str, done: int, total: int) -> None:
            nonlocal bar
            # A stage of one step gives no later chance to show the bar.
            if bar is None and (total == 1 or time.monotonic() - started > _SECONDS_BEFORE_BAR):
                bar = stack.enter_context(self._bar())
            if bar is not None:
                bar(stage, done, total)

        with ExitStack() as stack:
            yield report

    @contextmanager
    def _bar(self) -> Iterator[Progress]:
        # Imported late: most runs are over sooner than rich loads.
        from rich import console, progress

        with progress.Progress(
            progress.TextColumn("{task.description}", markup=False),
            progress.BarColumn(),
            progress.TaskProgressColumn(),
            progress.TimeElapsedColumn(),
            console=console.Console(file=self._err),
            transient=True,
            redirect_stdout=False,
            redirect_stderr=False,
        ) as bar:
            task = bar.add_task("")
            yield lambda stage, done, total: bar.update(
                task, description=stage, completed=done, total=total
            )

    def _write(self, stream: TextIO, text: str, style: str | None) -> None:
        text = printable(text)
        if style and self._colour and stream.isatty():
            text = f"\x1b[{style}m{text}\x1b[0m"
        stream.write(text + "\n")
        stream.flush()

"""Choosing a command, and turning its outcome into an exit code."""

import faulthandler
import gc
import os
import signal
import sys
from collections.abc import Sequence
from contextlib import redirect_stdout, suppress
from importlib import import_module
from typing import NoReturn, TextIO

from graphhalf.cli.exit_codes import EXIT_ERROR, EXIT_INTERRUPTED
from graphhalf.cli.garbage import collecting_no_garbage
from graphhalf.cli.terminal import Terminal
from graphhalf.errors import GraphhalfError
from graphhalf.support.optional import discard_writes_to
from graphhalf.version import __version__

_SUBCOMMANDS = ("checkpoint", "inspect", "verify")
_IN_WORDS = {
    MemoryError: "Out of memory. Nothing was replaced. Free some, or use fewer samples.",
    KeyboardInterrupt: "Interrupted.",
}


def main(argv: Sequence[str], terminal: Terminal) -> int:
    """Runs the command that the arguments name, and returns its exit code."""
    name = argv[0] if argv and argv[0] in _SUBCOMMANDS else "shrink"
    try:
        with collecting_no_garbage():
            command = import_module(f"graphhalf.cli.{name}")
        with redirect_stdout(terminal.out):  # argparse prints --help there
            arguments = command.build_parser().parse_args(argv if name == "shrink" else argv[1:])
        terminal.quiet = arguments.quiet or arguments.json
        for warning in arguments.warnings:
            terminal.warning(warning)
        exit_code: int = command.run(arguments, terminal)
    except (GraphhalfError, MemoryError, KeyboardInterrupt) as error:
        ours = (text for kind, text in _IN_WORDS.items() if isinstance(error, kind))
        terminal.error(message := next(ours, str(error)))
        if "--json" in argv:
            terminal.json({"error": message, "kind": type(error).__name__, "version": __version__})
        return EXIT_INTERRUPTED if isinstance(error, KeyboardInterrupt) else EXIT_ERROR
    return exit_code


def run() -> NoReturn:
    """The entry point. It keeps the terminal for graphhalf, away from the runtimes' logging."""
    for number in (each for each in signal.Signals if each.name in ("SIGHUP", "SIGTERM")):
        if signal.getsignal(number) != signal.SIG_IGN:  # as under nohup
            signal.signal(number, signal.default_int_handler)  # so that drafts are removed
    out, err = _private_copy(sys.stdout), _private_copy(sys.stderr)
    faulthandler.enable(err)
    terminal = Terminal(out, err, colour=not os.environ.get("NO_COLOR"))
    try:
        with discard_writes_to(1), discard_writes_to(2):
            try:
                exit_code = main(sys.argv[1:], terminal)
            finally:
                for stream in (sys.stdout, sys.stderr, out):
                    stream.flush()
    except BrokenPipeError:  # the reader, such as `head`, has seen enough
        os._exit(128 + 13)
    except OSError as error:
        with suppress(OSError):
            terminal.error(f"Cannot print the result ({error.strerror}). Free some space.")
        os._exit(EXIT_ERROR)  # an orderly exit would try to print it again
    gc.freeze()  # the system frees a large graph sooner than a last collection would
    sys.exit(exit_code)


def _private_copy(stream: TextIO) -> TextIO:
    copy = os.dup(stream.fileno())
    return os.fdopen(copy, "w", encoding=stream.encoding, errors="backslashreplace")

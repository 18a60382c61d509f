"""What the commands' parsers share.

A command is a module with `build_parser()` and `run(arguments, terminal) -> exit code`.
"""

import argparse
from typing import NoReturn

from graphhalf.errors import UsageError, did_you_mean

EXIT_OK, EXIT_CHECK_FAILED, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130

Group = argparse._ArgumentGroup


class Parser(argparse.ArgumentParser):
    def __init__(self, prog: str, usage: str, description: str, examples: str) -> None:
        super().__init__(
            prog=prog,
            usage=usage,
            description=description,
            epilog=f"examples:{examples}",
            formatter_class=lambda prog: _Formatter(prog, max_help_position=28, width=100),
            add_help=False,
            allow_abbrev=False,
        )
        self.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: ")[2].split()
        hint = did_you_mean(unknown[0], self._option_string_actions) if unknown else ""
        raise UsageError(f"{message}.{hint} See `{self.prog} --help`.")


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        if action.nargs == "+":
            return f"{action.metavar}..."
        return super()._format_args(action, default_metavar)


def add_printing_options(group: Group) -> None:
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("--quiet", action="store_true", help="print only warnings and errors")

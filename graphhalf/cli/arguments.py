"""What the commands' parsers share.

A command is a module with `build_parser()` and `run(arguments, terminal) -> exit code`.
"""

import argparse
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from typing import Any, NoReturn, TypeVar

from graphhalf.cli.terminal import Terminal
from graphhalf.errors import UsageError, did_you_mean
from graphhalf.options import TASKS, VerifyOptions
from graphhalf.support.text import split_words

Group = argparse._ArgumentGroup
MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_FILE_METAVARS = ("MODEL", "FILE", "CKPT", "DIR")
_Options = TypeVar("_Options", bound=VerifyOptions)


class Parser(argparse.ArgumentParser):
    """A parser that raises UsageError, and suggests the flag that may have been meant."""

    def __init__(self, prog: str, usage: str, description: str, examples: str) -> None:
        super().__init__(
            prog=prog,
            usage=usage,
            description=description,
            epilog=f"examples:{examples}",
            formatter_class=lambda prog: _Formatter(prog, max_help_position=38, width=100),
            add_help=False,
            allow_abbrev=False,
        )
        self.register("action", None, _StoreOne)
        self.set_defaults(warnings=())
        self.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        """Reports wrong arguments, with the nearest flag to one that is unknown."""
        unknown = message.partition("unrecognized arguments: ")[2].split()
        hint = did_you_mean(unknown[0], self._option_string_actions) if unknown else ""
        raise UsageError(f"{message}.{hint} See `{self.prog} --help`.")


class _StoreOne(argparse.Action):
    """Stores a value, and objects to a second one, where argparse would silently keep the last.

    A script may override a setting that way, but whoever names two files expects both to be used.
    """

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest)) not in (None, value):
            twice = f"{flag} takes one value, but is given {earlier} and {value}"
            if self.metavar in _FILE_METAVARS:
                parser.error(twice)
            namespace.warnings += (f"{twice}. The last is used.",)
        setattr(namespace, self.dest, value)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def add_arguments(self, actions: Iterable[argparse.Action]) -> None:
        """A flag with no help of its own shares the line of the one before it."""
        lines: list[argparse.Action] = []
        for action in actions:
            words = [self._format_action_invocation(action)]
            if action.help is None:
                lines[-1].option_strings = [*lines[-1].option_strings, *words]
            else:
                lines.append(argparse.Action(words, action.dest, nargs=0, help=action.help))
        super().add_arguments(lines)

    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        if action.nargs == "+":
            return f"{action.metavar}..."
        return super()._format_args(action, default_metavar)


def add_model_options(group: Group) -> None:
    """Adds the flags that say how to open a model."""
    add = group.add_argument
    add("--config", metavar="FILE", help="your own text graph for OpenCV, as detectors have")
    add("--signature", metavar="KEY", help="the SavedModel's signature (default: serving_default)")
    add(
        "--inputs",
        metavar="N",
        help="the nodes to feed and to fetch, if not the model's own",
        **MANY,
    )
    add("--outputs", metavar="N", **MANY)
    add(
        "--input-shape",
        dest="input_shapes",
        metavar="SHAPE",
        help="fix open sizes, as in 1,224,224,3 or NAME=1,224,224,3",
        **MANY,
    )
    add(
        "--set-input",
        dest="set_inputs",
        metavar="SET",
        help="build a value in: keep_prob=1",
        **MANY,
    )


def add_check_options(group: Group) -> None:
    """Adds the flags for the samples, the limits and the runtimes of a check."""
    add = group.add_argument
    add(
        "--samples",
        metavar="PATH",
        help="real inputs: images, .npy, .npz, or folders of them",
        **MANY,
    )
    add("--mean", metavar="X", help="turn pixels into (pixel - mean) * scale / std", **MANY)
    add("--scale", metavar="X", type=number)
    add("--std", metavar="X", **MANY)
    add("--swap-rb", action="store_true", help="feed images as RGB, or crop them to fit")
    add("--crop", action="store_true")
    add("--labels", metavar="FILE", help="measure top-1, from a CSV of file names and classes")
    add(
        "--tolerance", metavar="X", type=number, help="the relative L2 error allowed (default: 2%%)"
    )
    add("--min-agreement", metavar="X", type=number, help="the share of classes or boxes to keep")
    add("--task", metavar="TASK", type=str.lower, help=", ".join(TASKS))
    add(
        "--runtime",
        dest="runtimes",
        metavar="NAME",
        help="check only in tensorflow, opencv or onnxruntime",
        **MANY,
    )
    add_opencv_options(group)


def add_opencv_options(group: Group) -> None:
    """Adds the flags that name the releases of OpenCV to check in."""
    add = group.add_argument
    add(
        "--opencv", metavar="RELEASE", help="also check in these releases: 4.10 5.1, or all", **MANY
    )
    add("--opencv-python", metavar="PATH", action="append", help="check in that Python's OpenCV")


def options_from(
    arguments: argparse.Namespace, kind: type[_Options], terminal: Terminal
) -> _Options:
    """Returns the options of a job, from the parsed arguments."""
    values = {x.name: getattr(arguments, x.name) for x in fields(kind) if x.name in arguments}
    for name in ("mean", "std"):
        try:
            values[name] = [number(word) for word in split_words(values[name])]
        except argparse.ArgumentTypeError as error:
            raise UsageError(f"--{name}: {error}.") from error
    values["runtimes"] = [word.lower() for word in split_words(values["runtimes"])]
    values["input_shapes"] = _by_name(
        "--input-shape", map(_shape, values["input_shapes"]), terminal
    )
    values["set_inputs"] = _by_name("--set-input", map(_setting, values["set_inputs"]), terminal)
    return kind(**values)


def _by_name(
    flag: str, pairs: Iterable[tuple[str, object]], terminal: Terminal
) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in pairs:
        if values.get(name, value) != value:
            terminal.warning(f"{flag} gives {name or 'the input'} two values. The last is used.")
        values[name] = value
    return values


def number(word: str) -> float:
    """Reads a number, which may be a fraction or a percentage."""
    numerator, slash, denominator = word.replace("%", "/100").partition("/")
    try:
        value = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        value = math.nan
    if not math.isfinite(value):
        raise argparse.ArgumentTypeError(f"{word} is not a number such as 0.5, 1/255 or 2%")
    return value


def _shape(word: str) -> tuple[str, list[int]]:
    name, _, sizes = word.rpartition("=")
    try:
        if name or sizes:
            return name, list(map(int, split_words([sizes.strip("[]()").replace("x", ",")])))
    except ValueError:
        pass
    raise UsageError(f"--input-shape {word}: write it as NAME=1,224,224,3.")


def _setting(word: str) -> tuple[str, float]:
    name, _, value = word.rpartition("=")
    with suppress(argparse.ArgumentTypeError):
        if name:
            return name, number({"false": "0", "true": "1"}.get(value.lower(), value))
    raise UsageError(f"--set-input {word}: write it as NAME=1, NAME=0.5 or NAME=false.")


def add_printing_options(group: Group, has_details: bool = False) -> None:
    """Adds the flags that choose what is printed."""
    choices = "JSON, only problems, or every detail" if has_details else "JSON, or only problems"
    group.add_argument("--json", action="store_true", help=f"print {choices}")
    group.add_argument("--quiet", action="store_true")
    if has_details:
        group.add_argument("--verbose", action="store_true")

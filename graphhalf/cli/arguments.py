"""What the commands' parsers share.

A command is a module with `build_parser()` and `run(arguments, terminal) -> exit code`.
"""

import argparse
import math
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import fields
from typing import Any, NoReturn, TypeVar

from graphhalf.errors import UsageError, did_you_mean
from graphhalf.options import VerifyOptions
from graphhalf.support.text import split_words

EXIT_OK, EXIT_CHECK_FAILED, EXIT_ERROR, EXIT_INTERRUPTED = 0, 1, 2, 130

Group = argparse._ArgumentGroup
MANY: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
_Options = TypeVar("_Options", bound=VerifyOptions)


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
        self.register("action", None, _StoreOnce)
        self.add_argument("-h", "--help", action="help", help=argparse.SUPPRESS)

    def error(self, message: str) -> NoReturn:
        unknown = message.partition("unrecognized arguments: ")[2].split()
        hint = did_you_mean(unknown[0], self._option_string_actions) if unknown else ""
        raise UsageError(f"{message}.{hint} See `{self.prog} --help`.")


class _StoreOnce(argparse.Action):
    """argparse would keep the last value, and drop the others without a word."""

    def __call__(self, parser: Any, namespace: Any, value: Any, flag: str | None = None) -> None:
        if (earlier := getattr(namespace, self.dest)) not in (None, value):
            parser.error(f"{flag} takes one value, but is given {earlier} and {value}")
        setattr(namespace, self.dest, value)


class _Formatter(argparse.RawDescriptionHelpFormatter):
    def _format_args(self, action: argparse.Action, default_metavar: str) -> str:
        if action.nargs == "+":
            return f"{action.metavar}..."
        return super()._format_args(action, default_metavar)


def add_model_options(group: Group) -> None:
    add = group.add_argument
    add("--config", metavar="FILE", help="your own text graph for OpenCV, as detectors have")
    add("--signature", metavar="KEY", help="of a SavedModel (default: serving_default)")
    add("--inputs", metavar="NODE", help="the inputs, if not the placeholders", **MANY)
    add("--outputs", metavar="NODE", help="the outputs, if not the graph's ends", **MANY)
    add(
        "--input-shape",
        dest="input_shapes",
        metavar="SHAPE",
        help="NAME=1,224,224,3; NAME= is optional with one input",
        **MANY,
    )
    add("--set-input", dest="set_inputs", metavar="SET", help="fix inputs: keep_prob=1", **MANY)


def add_check_options(group: Group) -> None:
    add = group.add_argument
    add("--samples", metavar="PATH", help="images, .npy batches, .npz feeds, or folders", **MANY)
    add("--scale", metavar="X", type=_number, help="for images, as in blobFromImage: 1/255")
    add("--mean", metavar="X", help="for images: one value or three, subtracted first", **MANY)
    add("--swap-rb", action="store_true", help="for images: feed RGB rather than BGR")
    add("--tolerance", metavar="X", type=_number, help="relative L2 error allowed (default: 0.02)")
    add(
        "--runtime", dest="runtimes", metavar="NAME", help="tensorflow, opencv, onnxruntime", **MANY
    )
    add(
        "--opencv-python",
        metavar="PATH",
        action="append",
        help="check in that Python's OpenCV; repeatable",
    )


def options_from(arguments: argparse.Namespace, kind: type[_Options]) -> _Options:
    values = {field.name: getattr(arguments, field.name) for field in fields(kind)}
    try:
        values["mean"] = [_number(word) for word in split_words(values["mean"])]
    except argparse.ArgumentTypeError as error:
        raise UsageError(f"--mean: {error}.") from error
    values["runtimes"] = [word.lower() for word in split_words(values["runtimes"])]
    values["input_shapes"] = _once_each("--input-shape", map(_shape, values["input_shapes"]))
    values["set_inputs"] = _once_each("--set-input", map(_setting, values["set_inputs"]))
    return kind(**values)


def _once_each(flag: str, pairs: Iterable[tuple[str, object]]) -> dict[str, object]:
    values: dict[str, object] = {}
    for name, value in pairs:
        if values.setdefault(name, value) != value:
            raise UsageError(f"{flag} gives {name or 'the input'} two values. Keep one of them.")
    return values


def _number(word: str) -> float:
    numerator, slash, denominator = word.partition("/")
    try:
        number = float(numerator) / (float(denominator) if slash else 1)
    except (ValueError, ZeroDivisionError):
        number = math.nan
    if not math.isfinite(number):
        raise argparse.ArgumentTypeError(f"{word} is not a number such as 0.5 or 1/255")
    return number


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
            return name, _number({"false": "0", "true": "1"}.get(value.lower(), value))
    raise UsageError(f"--set-input {word}: write it as NAME=1, NAME=0.5 or NAME=false.")


def add_printing_options(group: Group) -> None:
    group.add_argument("--json", action="store_true", help="print the result as JSON")
    group.add_argument("--quiet", action="store_true", help="print only warnings and errors")

"""The command line that does what a run did, whether that came from a shell or from Python."""

import os
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import fields
from pathlib import Path
from typing import Any

from graphhalf.options import ShrinkOptions, flag_of
from graphhalf.support.text import fraction


def command_line(model: str, output: Path | None, options: ShrinkOptions) -> str:
    """The command, quoted for a shell. Samples that were given as arrays appear as ARRAYS."""
    words = ["graphhalf", "--input", model]
    words += ["--output", str(output)] if output else []
    for name in (field.name for field in fields(options)):
        if name == "opencv_python":
            words += (word for x in options.opencv_pythons for word in (flag_of(name), str(x)))
        elif options.is_given(name) and name != "decode_boxes":  # which has no flag
            words += [flag_of(name), *_values(name, getattr(options, name))]
    return shlex.join(words)


def _values(name: str, value: Any) -> Iterator[str]:
    if isinstance(value, str | os.PathLike):
        yield os.fspath(value)
    elif name == "labels" or (name == "samples" and not _are_paths(value)):
        yield "ARRAYS"
    elif isinstance(value, Mapping):
        yield from (f"{key}={_joined(each)}".removeprefix("=") for key, each in value.items())
    elif isinstance(value, Collection):
        yield from map(str, value)
    elif name == "scale":
        yield fraction(value)
    elif value is not True:
        yield str(value)


def _are_paths(values: Collection[object]) -> bool:
    return all(isinstance(each, str | os.PathLike) for each in values)


def _joined(value: object) -> str:
    return ",".join(map(str, value)) if isinstance(value, Collection) else str(value)

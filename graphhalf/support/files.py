"""Paths, and errors that name them."""

import io
import json
import os
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from graphhalf.errors import InputError, OutputError, UsageError

StrPath = str | os.PathLike[str]


def as_path(value: object, name: str) -> Path:
    """Returns the Python API's argument `name` as a Path, or raises UsageError."""
    text = os.fspath(value) if isinstance(value, os.PathLike) else value
    if not isinstance(text, str) or not text or "\0" in text:
        raise UsageError(f"{name} is a path, as a str or a Path, and not {value!r:.60}.")
    return Path(text)


def same_file(first: Path, second: Path) -> bool:
    """Returns whether two paths lead to one file, through links and even if it does not exist."""
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def decode_text(data: bytes, errors: str = "backslashreplace") -> str:
    """Decodes UTF-8 or UTF-16 text, with or without a byte-order mark and with any line ending.

    A byte that is not UTF-8 becomes the escape that stands for it in protobuf's text format.
    """
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    """Turns an OSError from reading `path` into an InputError with a remedy."""
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it ({error.strerror or error}). "
            "Check the path and its permissions."
        ) from error


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    """Turns an OSError from writing `path` into an OutputError with a remedy."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path}: cannot write it ({error.strerror or error}). Nothing was replaced. "
            "Check the free space and the permissions, or choose another path."
        ) from error


def check_writable(path: Path) -> None:
    """Raises OutputError if `path` cannot be a regular file, so that a job fails early."""
    with explain_write_errors(path):
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise OutputError(f"{path} is {kind}. Name a file to write.")
        if not path.parent.is_dir():
            raise OutputError(f"{path}: the folder {path.parent} does not exist. Create it first.")


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Makes a temporary folder, and removes it afterwards."""
    with explain_scratch_errors(), tempfile.TemporaryDirectory(prefix="graphhalf-") as name:
        yield Path(name)


@contextmanager
def explain_scratch_errors() -> Iterator[None]:
    """Turns an OSError from writing a temporary file into an OutputError with a remedy."""
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"Cannot write to the folder for temporary files ({error.strerror or error}). "
            "Nothing was replaced. Free some space there, or set TMPDIR to another folder."
        ) from error


def files_under(folder: Path) -> Iterator[Path]:
    """Yields the files under a folder in order, following links and skipping hidden names."""
    seen = set()
    for parent, folders, names in os.walk(folder, followlinks=True):
        is_new = (real := os.path.realpath(parent)) not in seen
        seen.add(real)
        folders[:] = sorted(name for name in folders if is_new and not name.startswith("."))
        yield from (Path(parent, n) for n in sorted(names) if is_new and not n.startswith("."))

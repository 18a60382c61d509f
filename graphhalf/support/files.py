"""Files: errors that name them, and writes that lose nothing to a failure or to Ctrl-C."""

import io
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import BinaryIO

from graphhalf.errors import InputError, OutputError

StrPath = str | os.PathLike[str]


def same_file(first: Path, second: Path) -> bool:
    """Sees through links, and works for paths that do not exist yet."""
    try:
        return first.samefile(second)
    except OSError:
        return os.path.realpath(first) == os.path.realpath(second)


def decode_text(data: bytes, errors: str = "backslashreplace") -> str:
    """Takes a byte-order mark, UTF-16 and any line ending.

    A byte that is not UTF-8 becomes the escape that stands for it in protobuf's text format.
    """
    return io.TextIOWrapper(io.BytesIO(data), json.detect_encoding(data), errors).read()


@contextmanager
def explain_read_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it ({error.strerror or error}). "
            "Check the path and its permissions."
        ) from error


@contextmanager
def explain_write_errors(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise OutputError(
            f"{path}: cannot write it ({error.strerror or error}). Nothing was replaced. "
            "Check the free space and the permissions, or choose another path."
        ) from error


def check_writable(path: Path) -> None:
    """Fails before the work, not after it."""
    with explain_write_errors(path):
        if path.exists() and not path.is_file():
            kind = "a folder" if path.is_dir() else "not a regular file"
            raise OutputError(f"{path} is {kind}. Name a file to write.")
        if not path.parent.is_dir():
            raise OutputError(f"{path}: the folder {path.parent} does not exist. Create it first.")


class Staging:
    """Files written under hidden names beside their targets, and renamed by `commit`."""

    def __init__(self) -> None:
        self._drafts: dict[Path, Path] = {}

    def __enter__(self) -> "Staging":
        return self

    def __exit__(self, *exception: object) -> None:
        self.discard()

    @contextmanager
    def open(self, target: Path) -> Iterator[BinaryIO]:
        """Opens the draft of `target`, replacing any earlier draft."""
        # OpenCV picks its importer by suffix, and drafts are run before they are committed.
        name = f".graphhalf-{os.urandom(6).hex()}{target.suffix}"
        draft = self._drafts.setdefault(target, Path(os.path.realpath(target)).with_name(name))
        with explain_write_errors(target), draft.open("wb") as stream:
            yield stream
            if target.exists():
                # A power cut after the rename must not leave an empty file in place of a good one.
                stream.flush()
                os.fsync(stream.fileno())

    def draft_of(self, target: Path) -> Path:
        return self._drafts[target]

    def commit(self) -> None:
        for target, draft in self._drafts.items():
            with explain_write_errors(target):
                if target.exists():
                    shutil.copymode(target, draft)
                draft.replace(os.path.realpath(target))
        self._drafts.clear()

    def discard(self) -> None:
        for draft in self._drafts.values():
            if draft.exists():
                draft.unlink()
        self._drafts.clear()


def write_text(path: Path, text: str) -> None:
    with Staging() as staging:
        with staging.open(path) as stream:
            stream.write(text.encode(errors="backslashreplace"))
        staging.commit()

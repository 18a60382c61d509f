"""Writing several files so that all are replaced or none, whatever fails and even on Ctrl-C."""

import os
import shutil
import sys
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO, NamedTuple

from graphhalf.support.files import explain_write_errors


class Move(NamedTuple):
    """One rename of a file, for `move_all_or_none`."""

    source: Path
    target: Path
    subject: Path
    """The file that an error names."""


class Staging:
    """Files written under hidden names beside their targets, and renamed by `commit`."""

    def __init__(self) -> None:
        self._drafts: dict[Path, Path] = {}

    @contextmanager
    def open(self, target: Path) -> Iterator[BinaryIO]:
        """Opens the draft of `target`, replacing any earlier draft."""
        # OpenCV picks its importer by suffix, and drafts are run before they are committed.
        draft = self._drafts.setdefault(target, _hidden_beside(_real(target), target.suffix))
        with explain_write_errors(target), draft.open("wb") as stream:
            yield stream
            if target.exists():
                # A power cut after the rename must not leave an empty file in place of a good one.
                stream.flush()
                os.fsync(stream.fileno())

    def draft_of(self, target: Path) -> Path:
        """Returns the hidden file in which `target` is being drafted."""
        return self._drafts[target]

    def commit(self, last: Path | None = None, removed: Collection[Path] = ()) -> None:
        """Renames all drafts to their targets and deletes `removed`, or else changes nothing.

        `last` is replaced in one step, so it is never absent. Until then all can be undone.
        """
        targets = sorted(self._drafts, key=lambda target: target == last)
        retired = {path: _hidden_beside(_real(path)) for path in (*removed, *targets[:-1])}
        moves = [Move(_real(path), to, path) for path, to in retired.items() if path.exists()]
        moves += [Move(self._drafts[target], _real(target), target) for target in targets]
        for target in (target for target in targets if target.exists()):
            with explain_write_errors(target):
                shutil.copymode(target, self._drafts[target])
        move_all_or_none(moves, litter=retired.values())
        self._drafts.clear()

    def discard(self) -> None:
        """Deletes the drafts that have not been committed."""
        for draft in self._drafts.values():
            if draft.exists():
                draft.unlink()
        self._drafts.clear()


def move_all_or_none(moves: Sequence[Move], litter: Iterable[Path]) -> None:
    """Makes the moves in order, and undoes them all unless the last one succeeds.

    `litter` is deleted in either case.
    """
    try:
        for source, target, subject in moves:
            with explain_write_errors(subject):
                source.replace(target)
    finally:
        if moves and moves[-1].source.exists():
            for source, target, _ in reversed(moves):
                if not os.path.lexists(source):
                    target.replace(source)
        for path in litter:
            if path.is_dir():
                shutil.rmtree(path, ignore_errors=True)
            else:
                path.unlink(missing_ok=True)


@contextmanager
def alone_in(folder: Path) -> Iterator[None]:
    """Locks a folder against other runs that commit to it. On Windows it does nothing."""
    with ExitStack() as stack:
        if sys.platform != "win32":
            import fcntl

            with suppress(OSError):  # nor can every network file system
                stack.callback(os.close, descriptor := os.open(folder, os.O_RDONLY))
                fcntl.flock(descriptor, fcntl.LOCK_EX)
        yield


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


def _hidden_beside(path: Path, suffix: str = "") -> Path:
    return path.with_name(f".graphhalf-{os.urandom(6).hex()}{suffix}")

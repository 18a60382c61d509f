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
    """Files drafted under their own names in a hidden folder, and moved out by `commit`.

    So a model can be run before it is committed, and finds the files that it names beside it.
    """

    def __init__(self) -> None:
        self._drafts: dict[Path, Path] = {}
        self._folders: dict[tuple[Path, Path], Path] = {}

    @contextmanager
    def open(self, target: Path) -> Iterator[BinaryIO]:
        """Opens the draft of `target`, replacing any earlier draft."""
        with explain_write_errors(target), self._new_draft(target).open("wb") as stream:
            yield stream
            if target.exists():
                # A power cut after the rename must not leave an empty file in place of a good one.
                stream.flush()
                os.fsync(stream.fileno())

    def draft_of(self, target: Path) -> Path:
        """Returns the hidden file in which `target` is being drafted."""
        return self._drafts[target]

    def retarget(self, old: Path, new: Path) -> None:
        """Makes the draft of `old` that of `new`, with the permissions that `old` has."""
        with explain_write_errors(new):
            self._drafts[old].replace(draft := self._new_draft(new))
            del self._drafts[old]
            if old.exists():
                shutil.copymode(old, draft)

    def commit_early(self, target: Path) -> None:
        """Replaces a file with a draft of the same content. That never has to be undone."""
        with explain_write_errors(target):
            self._drafts[target].replace(_real(target))
        del self._drafts[target]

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
        self.discard()

    def discard(self) -> None:
        """Deletes the drafts that have not been committed."""
        for folder in self._folders.values():
            shutil.rmtree(folder, ignore_errors=True)
        self._drafts.clear()
        self._folders.clear()

    def _new_draft(self, target: Path) -> Path:
        # A link can lead to another file system, and a rename cannot.
        real = _real(target)
        folder = self._folders.setdefault((target.parent, real.parent), _hidden_beside(real))
        folder.mkdir(exist_ok=True)
        return self._drafts.setdefault(target, folder / target.name)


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


def _hidden_beside(path: Path) -> Path:
    return path.with_name(f".graphhalf-{os.urandom(6).hex()}")

"""Every file that a job reads and writes, so that it never writes one twice or over an input."""

import os
from collections.abc import Iterable, Iterator
from itertools import product
from pathlib import Path

from graphhalf.checkpoint.locating import checkpoint_files
from graphhalf.errors import UsageError
from graphhalf.jobs.formats import Format
from graphhalf.options import ShrinkOptions
from graphhalf.support.files import check_writable, files_under, same_file

_OF_A_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb")


class Ledger:
    def __init__(self, source: Path | None, format: Format, options: ShrinkOptions) -> None:
        self.source_format, self._written = format, dict[Path, str]()
        named = [("--config", options.config), ("--plan", options.plan)]
        named += [("--opencv-python", python) for python in options.opencv_pythons]
        named += [("--labels", x) for x in [options.labels] if isinstance(x, str | os.PathLike)]
        self._users = {Path(path): flag for flag, path in named if path}
        if source:
            self._users |= dict.fromkeys(_model_files(source, format), "--input")
        if options.samples:
            from graphhalf.verification.sample_files import find_samples

            self._users |= dict.fromkeys(find_samples(options.samples).files, "--samples")

    def user_of(self, path: Path) -> str | None:
        """The flag that the file is taken by, under any of its names."""
        return next((flag for other, flag in self._users.items() if same_file(path, other)), None)

    def claim(self, flag: str, path: Path) -> None:
        if other := self.user_of(path):
            raise _clash(flag, path, other)
        check_writable(path)
        self._users[path] = self._written[path] = flag

    def also_reads(self, files: Iterable[Path]) -> None:
        """For those that only the model itself names."""
        for file, (path, flag) in product(files, self._written.items()):
            if same_file(file, path):
                raise _clash(flag, path, "the data of --input")


def _clash(flag: str, path: Path, other: str) -> UsageError:
    return UsageError(
        f"{flag} {path} is the same file as {other}, which would be lost. Choose another name."
    )


def _model_files(path: Path, format: Format) -> Iterator[Path]:
    yield path
    if format == Format.SAVED_MODEL:
        folder = path if path.is_dir() else path.parent
        yield from (folder / name for name in _OF_A_SAVED_MODEL)
        for part in ("variables", "assets", "assets.extra"):
            yield from files_under(folder / part)
    elif format in (Format.CHECKPOINT, Format.META_GRAPH):
        yield from checkpoint_files(path)

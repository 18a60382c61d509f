"""Finding the files that `--samples` names."""

import os
from collections.abc import Iterable
from pathlib import Path
from stat import S_ISDIR
from typing import NamedTuple

from graphhalf.errors import InputError
from graphhalf.support.files import explain_read_errors, files_under
from graphhalf.support.text import listed
from graphhalf.verification.images import IMAGE_SUFFIXES

_ARRAY_SUFFIXES = (".npy", ".npz")


class SampleFiles(NamedTuple):
    """The sample files in order, warnings about skipped ones, and the files of each source."""

    files: list[Path]
    warnings: list[str]
    by_source: dict[Path, list[Path]]


def is_image(file: Path) -> bool:
    """Returns whether a sample file is read as an image, which all but `.npy` and `.npz` are."""
    return file.suffix.lower() not in _ARRAY_SUFFIXES


def find_samples(sources: Iterable[object], labels: object = None) -> SampleFiles:
    """Lists the files of the sources that are paths, leaving out a folder's file of `labels`."""
    suffixes, found = (*_ARRAY_SUFFIXES, *IMAGE_SUFFIXES), SampleFiles([], [], {})
    of_labels = os.path.realpath(labels) if isinstance(labels, str | os.PathLike) else None
    for path in (Path(each) for each in sources if isinstance(each, str | os.PathLike)):
        with explain_read_errors(path):
            if not S_ISDIR(path.stat().st_mode):
                found.files.append(path)
                found.by_source[path] = [path]
                continue
            held = sorted(x for x in files_under(path) if os.path.realpath(x) != of_labels)
            files = {file for file in held if file.suffix.lower() in suffixes and file.is_file()}
        if not files:
            raise InputError(
                f"{path} holds no images, .npy or .npz files. Name a folder that does."
            )
        found.by_source[path] = sorted(files)
        found.files.extend(found.by_source[path])
        if skipped := [str(file.relative_to(path)) for file in held if file not in files]:
            found.warnings.append(
                f"In {path}, these are not samples and are skipped: {listed(skipped)}."
            )
    return found

"""Telling a checkpoint that graphhalf wrote, and may replace, from a training run."""

import os
import zlib
from pathlib import Path

from graphhalf.checkpoint.catalog import Catalog, read_catalog
from graphhalf.checkpoint.locating import (
    STATE_FILE,
    bundle_files,
    find_prefix,
    index_file,
    is_saved_model,
    meta_file,
    name_with_step,
    prefixes_in,
    read_state,
)
from graphhalf.errors import InputError, UsageError
from graphhalf.support.files import decode_text

_MARK = "# Written by graphhalf, with an index of the checksum "
_SOURCE = ", from the folder "


def mark_for(draft: Path, folder: Path, source: Path) -> str:
    """Returns the comment that says that `draft`, once in `folder`, was converted from `source`.

    It goes into the `checkpoint` file, from which TensorFlow drops it when it next saves there.
    """
    homes = source.parent.resolve(), folder.resolve()
    try:  # a relative path lets both folders move together
        origin = os.path.relpath(*homes)
    except ValueError:  # they are on different drives
        origin = str(homes[0])
    return f"{_mark_of_index(draft)}{_SOURCE}{zlib.crc32(os.fsencode(origin)):08x}"


def _mark_of_index(prefix: Path) -> str:
    return f"{_MARK}{zlib.crc32(index_file(prefix).read_bytes()):08x}"


def marks_in(folder: Path) -> list[str]:
    """Returns the comments that graphhalf has left in the folder's `checkpoint` file."""
    state = folder / STATE_FILE
    lines = decode_text(state.read_bytes()).splitlines() if state.is_file() else []
    return [line for line in lines if line.startswith(_MARK)]


def check_replaceable(prefix: Path, source: Catalog) -> None:
    """Raises UsageError if the result would replace or supersede another checkpoint.

    An earlier result from the same source folder may be replaced without `--overwrite`.
    """
    remedy = "Choose another folder, or add --overwrite."
    if prefix.parent.is_dir() and bundle_files(prefix) and not _is_ours(prefix, source):
        raise UsageError(
            f"{prefix} is a checkpoint that graphhalf did not make from {source.prefix.parent}, "
            f"and would be lost. {remedy}"
        )
    for latest in _latest_in(prefix.parent):
        is_replaced = latest == prefix and index_file(prefix).is_file()
        if not is_replaced and not _is_made_from(latest, prefix.parent, source):
            raise UsageError(
                f"{prefix.parent} holds the checkpoint {name_with_step(latest)}, and whatever "
                f"restores the folder's latest one would get {prefix.name} instead. {remedy}"
            )


def _latest_in(folder: Path) -> list[Path]:
    """Returns the folder's latest checkpoint, or all of them if it does not say which that is."""
    if not folder.is_dir():
        return []
    try:
        return [find_prefix(folder / STATE_FILE)]
    except InputError:
        return prefixes_in(folder)


def _is_made_from(prefix: Path, folder: Path, source: Catalog) -> bool:
    if not index_file(prefix).is_file():
        return False
    return mark_for(prefix, folder, source.prefix) in marks_in(folder)


def _is_ours(prefix: Path, source: Catalog) -> bool:
    if not index_file(prefix).is_file():
        return False
    if _is_made_from(prefix, prefix.parent, source):
        return True
    mark = _mark_of_index(prefix)
    if marks := [each for each in marks_in(prefix.parent) if each.startswith(mark)]:
        return marks == [mark]  # a mark need not record the source
    try:
        return _is_unmarked_result(read_catalog(prefix), source)
    except InputError:
        return False


def _is_unmarked_result(found: Catalog, source: Catalog) -> bool:
    """Returns whether a checkpoint without a mark holds the source's variables, but narrower."""
    prefix, state = found.prefix, read_state(found.prefix.parent)
    if meta_file(prefix).exists() or is_saved_model(prefix.parent.resolve().parent):
        return False
    if prefix.name not in state.all_model_checkpoint_paths or state.all_model_checkpoint_timestamps:
        return False
    weights = [each for each in found.variables.values() if each.role == "weight"]
    pairs = [(each, source.variables.get(each.name)) for each in weights]
    is_same_model = all(wide and wide.shape == each.shape for each, wide in pairs)
    return is_same_model and any(wide and each.bytes < wide.bytes for each, wide in pairs)

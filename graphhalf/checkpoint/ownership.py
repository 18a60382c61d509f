"""Telling a checkpoint that graphhalf wrote, and may replace, from a training run."""

import zlib
from pathlib import Path

from graphhalf.checkpoint.catalog import Catalog, read_catalog
from graphhalf.checkpoint.locating import (
    STATE_FILE,
    bundle_files,
    index_file,
    is_saved_model,
    meta_file,
    read_state,
)
from graphhalf.errors import InputError, UsageError
from graphhalf.support.files import decode_text

_MARK = "# Written by graphhalf, with an index of the checksum "


def mark_for(prefix: Path) -> str:
    """A comment for the `checkpoint` file, which TensorFlow drops when it next saves there."""
    return f"{_MARK}{zlib.crc32(index_file(prefix).read_bytes()):08x}"


def marks_in(folder: Path) -> list[str]:
    state = folder / STATE_FILE
    lines = decode_text(state.read_bytes()).splitlines() if state.is_file() else []
    return [line for line in lines if line.startswith(_MARK)]


def check_replaceable(prefix: Path, source: Catalog) -> None:
    if prefix.parent.is_dir() and bundle_files(prefix) and not _is_ours(prefix, source):
        raise UsageError(
            f"{prefix} is a checkpoint that graphhalf did not write, and would be lost. "
            "Choose another folder, or add --overwrite."
        )


def _is_ours(prefix: Path, source: Catalog) -> bool:
    if not index_file(prefix).is_file():
        return False
    if mark_for(prefix) in marks_in(prefix.parent):
        return True
    try:
        return _is_unmarked_result(read_catalog(prefix), source)
    except InputError:
        return False


def _is_unmarked_result(found: Catalog, source: Catalog) -> bool:
    """The first release left no mark. Its results hold the source's variables, but narrower."""
    prefix, state = found.prefix, read_state(found.prefix.parent)
    if meta_file(prefix).exists() or is_saved_model(prefix.parent.resolve().parent):
        return False
    if prefix.name not in state.all_model_checkpoint_paths or state.all_model_checkpoint_timestamps:
        return False
    weights = [each for each in found.variables.values() if each.role == "weight"]
    pairs = [(each, source.variables.get(each.name)) for each in weights]
    is_same_model = all(wide and wide.shape == each.shape for each, wide in pairs)
    return is_same_model and any(wide and each.bytes < wide.bytes for each, wide in pairs)

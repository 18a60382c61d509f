"""Writing a checkpoint piece by piece, so that a failure or Ctrl-C at any moment loses nothing."""

import os
import tempfile
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from google.protobuf import text_format

from graphhalf.checkpoint.index import Entry
from graphhalf.checkpoint.locating import STATE_FILE, bundle_files, index_file, read_state
from graphhalf.checkpoint.ownership import mark_for, marks_in
from graphhalf.checkpoint.schema import MESSAGES
from graphhalf.errors import OutputError, gist
from graphhalf.precision.floats import Array
from graphhalf.support.files import explain_write_errors
from graphhalf.support.optional import require
from graphhalf.support.private_tensorflow import eagerly
from graphhalf.support.staging import Move, alone_in, move_all_or_none

# Each SaveV2 call writes one data file from tensors in memory: this trades files for memory.
_SHARD_BYTES = 48 * 2**20


class Writer:
    """Collects tensors into data files under `prefix`."""

    def __init__(self, prefix: Path) -> None:
        self._tf = require("tensorflow")
        self._prefix = prefix
        self._shards: list[bytes] = []
        self._pending: list[tuple[str, str, Any]] = []
        self._pending_bytes = 0

    def add_pieces(self, entry: Entry, pieces: Sequence[Any]) -> None:
        """Adds a tensor, given as one piece for each of the entry's slices."""
        for (spec, _), piece in zip(entry.pieces(), pieces, strict=True):
            self._pending.append((entry.name, spec, piece))
        self._pending_bytes += entry.bytes
        if self._pending_bytes >= _SHARD_BYTES:
            self._flush()

    def add_array(self, entry: Entry, values: Array) -> None:
        """Adds a tensor from an array, which is cut into the entry's slices."""
        with eagerly(), self._tf.device("CPU:0"):
            pieces = [self._tf.constant(values[region]) for _, region in entry.pieces()]
        self.add_pieces(entry, pieces)

    def finish(self) -> None:
        """Writes the remaining tensors, and merges all data files under one index."""
        self._flush()
        with eagerly(), self._tf.device("CPU:0"):
            self._tf.raw_ops.MergeV2Checkpoints(
                checkpoint_prefixes=self._shards,
                destination_prefix=os.fsencode(self._prefix),
                delete_old_dirs=False,
            )

    def _flush(self) -> None:
        if not self._pending:
            return
        self._shards.append(os.fsencode(f"{self._prefix}.part{len(self._shards)}"))
        names, specs, tensors = zip(*self._pending, strict=True)
        with eagerly(), self._tf.device("CPU:0"):
            self._tf.raw_ops.SaveV2(
                prefix=self._shards[-1],
                tensor_names=names,
                shape_and_slices=specs,
                tensors=tensors,
            )
        self._pending, self._pending_bytes = [], 0


@contextmanager
def write_checkpoint(prefix: Path, source: Path) -> Iterator[Writer]:
    """Drafts a checkpoint in a hidden folder, then makes it the latest one of `prefix.parent`."""
    tf = require("tensorflow")
    with explain_write_errors(prefix), _created(prefix.parent), _hidden_folder(prefix) as drafts:
        state, writer = _state_with_latest(prefix), Writer(drafts / prefix.name)
        try:
            yield writer
            writer.finish()
        except tf.errors.OpError as error:
            raise OutputError(
                f"{prefix}: cannot write it ({gist(error)}). Nothing was replaced. "
                "Check the free space and the permissions, or choose another folder."
            ) from error
        mark = mark_for(drafts / prefix.name, prefix.parent, source)
        marks = dict.fromkeys([*marks_in(prefix.parent), mark])
        (drafts / STATE_FILE).write_text(state + "\n".join([*marks, ""]), encoding="utf-8")
        with alone_in(prefix.parent):
            _replace(prefix, drafts)


def _state_with_latest(prefix: Path) -> str:
    """Returns a `checkpoint` file's text that names `prefix` as latest, by a relative path."""
    earlier = read_state(prefix.parent).all_model_checkpoint_paths
    name = os.fsencode(prefix.name).decode(errors="replace")
    state = MESSAGES["CheckpointState"](
        model_checkpoint_path=name,
        all_model_checkpoint_paths=[*(path for path in earlier if Path(path).name != name), name],
    )
    return text_format.MessageToString(state)


def _replace(prefix: Path, drafts: Path) -> None:
    """Moves a drafted checkpoint into place.

    The old index leaves first and the new one comes last, so no reader can mix the two.
    """
    folder, index = prefix.parent, index_file(prefix).name
    old = sorted(bundle_files(prefix), key=lambda path: path.name != index)
    new = sorted(bundle_files(drafts / prefix.name), key=lambda path: path.name == index)
    if old:  # a power cut must not leave empty files in place of good ones
        for path in new:
            with path.open("rb+") as stream:
                os.fsync(stream.fileno())

    retired = Path(tempfile.mkdtemp(prefix=".graphhalf-replaced-", dir=folder))
    moves = [Move(path, retired / path.name, prefix) for path in old]
    moves += [Move(path, folder / path.name, prefix) for path in (*new, drafts / STATE_FILE)]
    move_all_or_none(moves, litter=[retired])


@contextmanager
def _created(folder: Path) -> Iterator[None]:
    """Makes the folder, and takes it away again if it stays empty."""
    absent = [path for path in (folder, *folder.parents) if not path.exists()]
    try:
        folder.mkdir(parents=True, exist_ok=True)
        yield
    finally:
        for path in absent:
            with suppress(OSError):
                path.rmdir()


@contextmanager
def _hidden_folder(beside: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory(prefix=".graphhalf-", dir=beside.parent) as name:
        yield Path(name).absolute()

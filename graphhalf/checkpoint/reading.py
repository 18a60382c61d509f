"""Reading a checkpoint's values. TensorFlow's op does it, and verifies their checksums."""

import os
import re
import shutil
import tempfile
import weakref
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from graphhalf.checkpoint import int8
from graphhalf.checkpoint.catalog import Catalog, Variable
from graphhalf.checkpoint.index import Entry
from graphhalf.checkpoint.locating import name_with_step
from graphhalf.errors import InputError, gist
from graphhalf.precision.floats import Array, Floats
from graphhalf.support.optional import require
from graphhalf.support.private_tensorflow import eagerly

_GLOB_OR_SURROGATE = re.compile(r"[*?\[\ud800-\udfff]" + (r"|\\" if os.sep == "/" else ""))
_BATCH_BYTES, _BATCH_TENSORS = 8 * 2**20, 512


class Reader:
    """Reads the tensors of one checkpoint through TensorFlow."""

    def __init__(self, catalog: Catalog) -> None:
        self._tf = require("tensorflow", "Reading a checkpoint's values")
        self.catalog = catalog
        self.tensorflow_prefix = self._prefix_without_patterns()
        self._ready: dict[str, Any] = {}

    def reading_ahead(self, variables: Sequence[Variable]) -> Iterator[Variable]:
        """Yields `variables`, reading small ones in batches: each op opens the index anew."""
        for batch in _batches(variables):
            entries = [self.catalog.index.entries[v.name] for v in batch]
            whole = [(entry, "") for entry in entries if not entry.slices]
            if len(whole) > 1:
                with suppress(InputError):  # read one by one, the damaged tensor gets named
                    names = (entry.name for entry, _ in whole)
                    self._ready = dict(zip(names, self._restore(whole), strict=True))
            yield from batch
            self._ready = {}

    def pieces(self, name: str) -> list[Any]:
        """Returns a tensor for each stored piece of a variable, in its stored type."""
        if name in self._ready:
            return [self._ready.pop(name)]
        entry = self.catalog.index.entries[name]
        return self._restore([(entry, spec) for spec, _ in entry.pieces()])

    def stored(self, name: str) -> Array:
        """Returns the whole tensor in its stored type. It may be read-only."""
        entry = self.catalog.index.entries[name]
        if entry.dtype in ("variant", "resource"):
            raise InputError(
                f"{self.catalog.prefix}: {name} is a {entry.dtype}, such as the state of an "
                "iterator, which cannot be read as an array. Choose another variable."
            )
        if entry.is_partial:
            raise InputError(
                f"{self.catalog.prefix} holds only some slices of {name}, so its whole value is "
                "not known. Merge it with the checkpoints that hold the others."
            )
        if entry.slices:
            return self._joined(entry)
        return self._as_array(self.pieces(name)[0])

    def floats(self, name: str) -> Floats:
        """Returns a weight's values as float32, which holds each of the narrower types exactly."""
        if scales := self.catalog.scales.get(name):
            levels = self.stored(name)
            return int8.grid_of(levels.shape, self.stored(scales.name)).decode(levels)
        return self.stored(name).astype(np.float32, copy=False)

    def _joined(self, entry: Entry) -> Array:
        """Joins a variable's slices in NumPy, since TensorFlow cannot join float16 slices."""
        dtype = self._tf.as_dtype(entry.dtype).as_numpy_dtype
        whole, covered = np.empty(entry.shape, dtype), np.zeros(entry.shape, bool)
        for spec, region in entry.pieces():
            whole[region] = self._as_array(self._restore([(entry, spec)])[0])
            covered[region] = True
        if not covered.all():
            raise self._damaged(entry, "its slices overlap")
        return whole

    def _restore(self, pieces: Sequence[tuple[Entry, str]]) -> list[Any]:
        tf, first = self._tf, pieces[0][0]
        try:
            with eagerly(), tf.device("CPU:0"):
                return list(
                    tf.raw_ops.RestoreV2(
                        prefix=self.tensorflow_prefix,
                        tensor_names=[entry.name for entry, _ in pieces],
                        shape_and_slices=[spec for _, spec in pieces],
                        dtypes=[tf.as_dtype(entry.dtype) for entry, _ in pieces],
                    )
                )
        except tf.errors.ResourceExhaustedError as error:
            raise MemoryError(first.name) from error
        except tf.errors.OpError as error:
            cause = re.sub(r"\{\{function_node .*?\}\} | \[Op:RestoreV2\].*", "", gist(error, 900))
            raise self._damaged(first, cause) from error

    def _as_array(self, tensor: Any) -> Array:
        if tensor.dtype == self._tf.float32:  # the bulk of most checkpoints, so spare it a copy
            return np.asarray(memoryview(tensor))
        return np.asarray(tensor.numpy(), tensor.dtype.as_numpy_dtype)

    def _damaged(self, entry: Entry, cause: str) -> InputError:
        return InputError(
            f"{self.catalog.prefix}: cannot read {entry.name} ({cause}). "
            "Copy the checkpoint again, or use an earlier one."
        )

    def _prefix_without_patterns(self) -> str:
        """Returns a prefix that TensorFlow cannot take for a glob, linking the files if need be."""
        prefix = self.catalog.prefix.absolute()
        name = name_with_step(prefix)
        if not _GLOB_OR_SURROGATE.search(str(prefix.parent / name)):
            return str(prefix)
        folder = Path(tempfile.mkdtemp(prefix="graphhalf-"))
        weakref.finalize(self, shutil.rmtree, folder, ignore_errors=True)
        for file in self.catalog.index.files:
            alias = folder / f"checkpoint{file.name.removeprefix(name)}"
            try:
                alias.symlink_to(file.absolute())
            except OSError:  # Windows reserves links for administrators
                shutil.copyfile(file, alias)
        return str(folder / f"checkpoint{prefix.name.removeprefix(name)}")


def _batches(variables: Sequence[Variable]) -> Iterator[list[Variable]]:
    batch: list[Variable] = []
    size = 0
    for variable in variables:
        if size + variable.bytes > _BATCH_BYTES or len(batch) == _BATCH_TENSORS:
            yield batch
            batch, size = [], 0
        batch.append(variable)
        size += variable.bytes
    yield batch

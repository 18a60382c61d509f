"""What a checkpoint holds, read from its index without TensorFlow.

TensorFlow's own reader does not tell how a variable is sliced, lists a checkpoint whose data is
missing, and trusts the sizes that it reads.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from google.protobuf.message import DecodeError

from graphhalf.checkpoint import limits
from graphhalf.checkpoint.locating import bundle_files, data_file, index_file, old_format_files
from graphhalf.checkpoint.schema import MESSAGES
from graphhalf.checkpoint.table import masked_crc32c, read_table
from graphhalf.errors import InputError, gist
from graphhalf.support.limits import DECLARED_TENSOR_VALUES, TENSOR_RANK
from graphhalf.support.protos import read_varint
from graphhalf.support.tensorflow_types import DATA_TYPES, dtype_name

OBJECT_GRAPH_KEY = "_CHECKPOINTABLE_OBJECT_GRAPH"

VALUE_BYTES = {
    **dict.fromkeys(("bool", "int8", "uint8", "qint8", "quint8"), 1),
    **dict.fromkeys(("float16", "bfloat16", "int16", "uint16", "qint16", "quint16"), 2),
    **dict.fromkeys(("float32", "int32", "uint32", "qint32"), 4),
    **dict.fromkeys(("float64", "int64", "uint64", "complex64"), 8),
    "complex128": 16,
}

Extents = tuple[tuple[int, int] | None, ...]
"""A slice's start and length on each axis. None spans an axis."""


@dataclass(frozen=True)
class Entry:
    """One tensor in a checkpoint's index, with the bytes that it takes in the data files."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int
    slices: tuple[Extents, ...] = ()
    """How a partitioned variable is stored. Empty for a whole one."""

    @property
    def size(self) -> int:
        """The number of values in the whole tensor."""
        return math.prod(self.shape)

    @property
    def stored_size(self) -> int:
        """The number of stored values. It is below `size` if workers save their own slices."""
        sizes = [math.prod(_lengths(extents, self.shape)) for extents in self.slices]
        return sum(sizes) if sizes else self.size

    @property
    def is_partial(self) -> bool:
        """True if only some of the tensor's slices are in this checkpoint."""
        return self.stored_size < self.size

    def pieces(self) -> list[tuple[str, tuple[slice, ...]]]:
        """Returns each stored piece as a slice spec for TensorFlow's ops, and as a NumPy index."""
        return [(self._slice_spec(extents), _region(extents)) for extents in self.slices] or [
            ("", ())
        ]

    def _slice_spec(self, extents: Extents) -> str:
        spans = ("-" if extent is None else f"{extent[0]},{extent[1]}" for extent in extents)
        return f"{' '.join(map(str, self.shape))} {':'.join(spans)}"


@dataclass(frozen=True)
class Index:
    """A checkpoint's files, its tensors by key, and its serialized object graph if it has one."""

    prefix: Path
    files: tuple[Path, ...]
    entries: Mapping[str, Entry]
    object_graph: bytes | None = None


def read_index(prefix: Path) -> Index:
    """Reads a checkpoint's index.

    Raises InputError if it is damaged or a data file is too short.
    """
    if index_file(prefix).is_file():
        return _read_bundle(prefix)
    if bundle_files(prefix):
        raise InputError(f"{index_file(prefix)} is missing. Copy it beside the data files.")
    return _read_old_format(prefix)


@contextmanager
def explain_damage(path: Path) -> Iterator[None]:
    """Turns errors from reading or parsing `path` into an InputError with a remedy."""
    try:
        yield
    except FileNotFoundError as error:
        raise InputError(f"{path} is missing. Copy all of the checkpoint's files.") from error
    except OSError as error:
        raise InputError(
            f"{path}: cannot read it ({error.strerror or error}). Check the permissions."
        ) from error
    except (ValueError, DecodeError) as error:
        raise InputError(
            f"{path} is damaged: {gist(error)}. Copy the checkpoint again, or use an earlier one."
        ) from error


class _Location(NamedTuple):
    """Where a whole tensor or one of its slices is stored."""

    shard: int
    offset: int
    size: int
    checksum: int


def _read_bundle(prefix: Path) -> Index:
    path = index_file(prefix)
    with explain_damage(path), path.open("rb") as stream:
        if path.stat().st_size > limits.INDEX_BYTES:
            raise ValueError(f"it has more than {limits.INDEX_BYTES:,} bytes")
        table = read_table(stream, limits.INDEX_BYTES)
        shards = MESSAGES["BundleHeaderProto"].FromString(_header(table)).num_shards
        if not 0 < shards <= limits.SHARDS:
            raise ValueError(f"it declares {shards:,} data files")
        entries, locations = _read_entries(table, shards)

    data_files = {
        shard: data_file(prefix, shard, shards)
        for shard in sorted({location.shard for found in locations.values() for location in found})
    }
    _check_lengths(data_files, locations)
    object_graph = None
    if OBJECT_GRAPH_KEY in entries:
        location = locations[OBJECT_GRAPH_KEY][0]
        object_graph = _read_object_graph(data_files[location.shard], location)
    return Index(prefix, (path, *data_files.values()), entries, object_graph)


def _header(table: Iterator[tuple[bytes, bytes]]) -> bytes:
    key, value = next(table, (None, b""))
    if key != b"":
        raise ValueError("it has no header")
    return value


def _read_entries(
    table: Iterator[tuple[bytes, bytes]], shards: int
) -> tuple[dict[str, Entry], dict[str, list[_Location]]]:
    entries: dict[str, Entry] = {}
    locations: defaultdict[str, list[_Location]] = defaultdict(list)
    for key, value in table:
        record = MESSAGES["BundleEntryProto"].FromString(value)
        # Slices sort first: a zero, their tensor's name, a separator and their extents.
        is_slice = key.startswith(b"\0")
        name = (key[1:].partition(b"\0\1")[0] if is_slice else key).decode()
        if is_slice or not record.slices:
            if not 0 <= record.shard_id < shards or min(record.offset, record.size) < 0:
                raise ValueError(f"{name} lies outside the data files")
            locations[name].append(
                _Location(record.shard_id, record.offset, record.size, record.crc32c)
            )
        if not is_slice:
            entries[name] = _bundle_entry(name, record, locations[name])
    if strays := locations.keys() - entries.keys():
        raise ValueError(f"it has a slice of {min(strays)}, but not that tensor")
    return entries, locations


def _bundle_entry(name: str, record: Any, locations: Sequence[_Location]) -> Entry:
    if len(locations) != (len(record.slices) or 1):
        raise ValueError(f"the slices of {name} are not those that it lists")
    stored_bytes = sum(location.size for location in locations)
    entry = _entry(name, record.dtype, record.shape, record.slices, stored_bytes)
    width = VALUE_BYTES.get(entry.dtype)
    # A string has no fixed width, but takes at least one byte.
    fits = stored_bytes == entry.stored_size * width if width else stored_bytes >= entry.stored_size
    if not fits:
        raise ValueError(f"the size of {name} does not fit its shape")
    if name == OBJECT_GRAPH_KEY and (entry.dtype != "string" or entry.shape):
        raise ValueError("its object graph is not a string")
    return entry


def _entry(
    name: str, data_type: int, shape_proto: Any, slice_protos: Sequence[Any], stored_bytes: int
) -> Entry:
    if not 0 < data_type < len(DATA_TYPES):
        raise ValueError(f"{name} has an unknown type")
    shape = _shape(name, shape_proto)
    slices = tuple(_extents(name, proto, shape) for proto in slice_protos)
    covered = sum(math.prod(_lengths(extents, shape)) for extents in slices)
    if covered > math.prod(shape):
        raise ValueError(f"the slices of {name} add up to more than its shape")
    is_whole = len(slices) == 1 and not any(slices[0])
    return Entry(name, dtype_name(data_type), shape, stored_bytes, () if is_whole else slices)


def _shape(name: str, proto: Any) -> tuple[int, ...]:
    if len(proto.dim) > TENSOR_RANK:
        raise ValueError(f"{name} has more than {TENSOR_RANK} axes")
    shape = tuple(dim.size for dim in proto.dim)
    # An empty tensor's other axes count too: NumPy and TensorFlow multiply them all the same.
    if min(shape, default=0) < 0 or math.prod(filter(None, shape)) > DECLARED_TENSOR_VALUES:
        raise ValueError(f"{name} has an impossible shape")
    return shape


def _extents(name: str, proto: Any, shape: tuple[int, ...]) -> Extents:
    extents = tuple(
        (extent.start, extent.length) if extent.HasField("length") else None
        for extent in proto.extent
    )
    if len(extents) != len(shape) or any(
        extent and (min(extent) < 0 or sum(extent) > length)
        for extent, length in zip(extents, shape, strict=True)
    ):
        raise ValueError(f"a slice of {name} lies outside it")
    return extents


def _lengths(extents: Extents, shape: tuple[int, ...]) -> Iterator[int]:
    return (extent[1] if extent else whole for extent, whole in zip(extents, shape, strict=True))


def _region(extents: Extents) -> tuple[slice, ...]:
    return tuple(slice(extent[0], sum(extent)) if extent else slice(None) for extent in extents)


def _check_lengths(
    data_files: Mapping[int, Path], locations: Mapping[str, Sequence[_Location]]
) -> None:
    lengths = {}
    for shard, path in data_files.items():
        with explain_damage(path):
            lengths[shard] = path.stat().st_size
    for name, found in locations.items():
        for shard, offset, size, _ in found:
            if offset + size > lengths[shard]:
                raise InputError(
                    f"{data_files[shard]} is cut short: it ends before {name} does. Copy it again."
                )


def _read_object_graph(path: Path, location: _Location) -> bytes:
    """Returns the serialized object graph, after verifying its checksum.

    A string is stored as its length, a checksum of the length, and its bytes.
    """
    with explain_damage(path), path.open("rb") as stream:
        if location.size > limits.OBJECT_GRAPH_BYTES:
            raise ValueError(f"its object graph has more than {limits.OBJECT_GRAPH_BYTES:,} bytes")
        stream.seek(location.offset)
        stored = stream.read(location.size)
        length, position = read_varint(stored, 0)
        if length != len(stored) - position - 4 or location.checksum != masked_crc32c(
            length.to_bytes(4, "little") + stored[position:]
        ):
            raise ValueError(f"{OBJECT_GRAPH_KEY} fails its checksum")
    return stored[position + 4 :]


def _read_old_format(prefix: Path) -> Index:
    files = old_format_files(prefix)
    parts: defaultdict[str, list[Any]] = defaultdict(list)
    file_bytes = 0
    for path in files:
        with explain_damage(path), path.open("rb") as stream:
            header = _header(read_table(stream, limits.OLD_FORMAT_BLOCK_BYTES))
            tensors = MESSAGES["SavedTensorSlices"].FromString(header).meta.tensor
            if len(parts) + len(tensors) > limits.ENTRIES:
                raise ValueError(f"it has more than {limits.ENTRIES:,} entries")
            for tensor in tensors:
                parts[tensor.name].append(tensor)
            file_bytes += path.stat().st_size
    with explain_damage(prefix):
        entries = {name: _old_entry(parts[name], file_bytes) for name in sorted(parts)}
        if not entries:
            raise ValueError("it lists no tensor")
    return Index(prefix, tuple(files), entries)


def _old_entry(parts: Sequence[Any], file_bytes: int) -> Entry:
    """Joins what each shard of the old format says about a tensor.

    The size of strings is unknown.
    """
    first = parts[0]
    size = math.prod(_shape(first.name, first.shape))
    if size > file_bytes:
        raise ValueError(f"{first.name} is larger than the checkpoint")
    slices = [extents for part in parts for extents in part.slice]
    stored_bytes = size * VALUE_BYTES.get(dtype_name(first.type), 0)
    return _entry(first.name, first.type, first.shape, slices, stored_bytes)

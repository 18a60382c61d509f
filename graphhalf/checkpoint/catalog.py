"""A checkpoint's variables, each with its role. Nothing here needs TensorFlow."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from graphhalf.checkpoint import int8
from graphhalf.checkpoint.index import Entry, Index, explain_damage, read_index
from graphhalf.checkpoint.locating import find_prefix
from graphhalf.checkpoint.object_graph import saved_values
from graphhalf.checkpoint.roles import (
    Role,
    find_slots,
    role_by_name,
    role_in_object_graph,
    short_name,
)
from graphhalf.errors import InputError, did_you_mean
from graphhalf.support.files import StrPath, as_path
from graphhalf.support.text import listed


@dataclass(frozen=True)
class Variable:
    """One tensor of a checkpoint, as it is stored."""

    name: str
    dtype: str
    shape: tuple[int, ...]
    bytes: int
    role: Role
    slices: int
    """The number of pieces that it is stored in: more than 1 if it is partitioned."""
    label: str | None
    """In an object-based checkpoint, the name that the variable had in Python."""


@dataclass(frozen=True)
class Catalog:
    """The variables of a checkpoint, by key, with the index that they were read from."""

    index: Index
    variables: Mapping[str, Variable]
    scales: Mapping[str, Entry]
    """For each kernel that is stored as int8, the entry of its scales."""

    @property
    def prefix(self) -> Path:
        """The path that the names of the checkpoint's files start with."""
        return self.index.prefix

    def names_of(self, name: str) -> tuple[str, ...]:
        """Returns every name by which a user may know a variable, its key first."""
        label = self.variables[name].label
        return tuple(dict.fromkeys((name, short_name(name), label or name)))

    def keys_by_name(self) -> dict[str, list[str]]:
        """Returns the keys that each name stands for. A key wins over another variable's label."""
        keys: dict[str, list[str]] = {}
        for name, variable in self.variables.items():
            if variable.label:
                keys.setdefault(variable.label, []).append(name)
        keys.update({short_name(name): [name] for name in self.variables})
        keys.update({name: [name] for name in self.variables})
        return keys

    def find(self, name: str) -> str:
        """Returns the key of the one variable called `name`, or raises InputError."""
        by_name = self.keys_by_name()
        keys = by_name.get(name) or by_name.get(name.removesuffix(":0"), [])
        if len(keys) > 1:
            choices = listed(list(map(short_name, keys)))
            raise InputError(f"{self.prefix}: {name} is ambiguous. Name one of {choices}.")
        if not keys:
            near = did_you_mean(name, set(map(short_name, by_name)))
            raise InputError(
                f"{self.prefix} has no variable {name}.{near or ' See `graphhalf inspect`.'}"
            )
        return keys[0]


def read_catalog(path: StrPath) -> Catalog:
    """Finds the checkpoint at `path`, reads its index, and gives each variable its role."""
    index = read_index(find_prefix(as_path(path, "path")))
    with explain_damage(index.prefix):
        saved = {} if index.object_graph is None else saved_values(index.object_graph)
        scales = _find_scales(index)
    scale_keys = {entry.name for entry in scales.values()}
    slots = find_slots(index.entries) if index.object_graph is None else ()

    def role_of(entry: Entry) -> Role:
        if entry.name in scales:
            return "weight"
        if entry.name in saved:
            return role_in_object_graph(entry, saved[entry.name])
        if entry.name in scale_keys or index.object_graph is not None:
            return "other"
        return role_by_name(entry, index.entries, slots)

    variables = {
        name: Variable(
            name=name,
            dtype=entry.dtype,
            shape=entry.shape,
            bytes=entry.bytes,
            role=role_of(entry),
            slices=len(entry.slices) or 1,
            label=(saved[name].label or None) if name in saved else None,
        )
        for name, entry in index.entries.items()
    }
    return Catalog(index, variables, scales)


def _find_scales(index: Index) -> dict[str, Entry]:
    found = {}
    for key, scales in index.entries.items():
        if not (parsed := int8.parse_scales_key(key)):
            continue
        name, version = parsed
        if version != int8.FORMAT_VERSION:
            raise InputError(
                f"{index.prefix} stores {name} in int8 format {version}, and this graphhalf knows "
                f"only format {int8.FORMAT_VERSION}. Install a newer one."
            )
        kernel = index.entries.get(name)
        if kernel is None or not _scales_fit(scales, kernel):
            raise ValueError(f"{key} does not fit an int8 kernel")
        found[name] = scales
    return found


def _scales_fit(scales: Entry, kernel: Entry) -> bool:
    axes = zip(scales.shape, kernel.shape, strict=False)
    return (
        (kernel.dtype, scales.dtype) == ("int8", "float32")
        and len(scales.shape) in (0, len(kernel.shape))
        and all(length in (1, whole) for length, whole in axes)
    )

"""Deciding how each variable of a checkpoint is stored, and storing it so."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from graphhalf.checkpoint import int8
from graphhalf.checkpoint.casting import FLOAT_TYPES, cast
from graphhalf.checkpoint.catalog import Variable
from graphhalf.checkpoint.index import OBJECT_GRAPH_KEY, Entry
from graphhalf.checkpoint.int8_scales import ScaleChooser
from graphhalf.checkpoint.object_graph import without_keys
from graphhalf.checkpoint.reading import Reader
from graphhalf.checkpoint.results import CheckpointDtype, ConvertedVariable, Reason
from graphhalf.checkpoint.writing import Writer
from graphhalf.precision.codecs import CODECS, UINT8, Rounding
from graphhalf.precision.floats import Array, Floats
from graphhalf.support.globs import matches
from graphhalf.support.protos import encode_varint


@dataclass(frozen=True)
class Rules:
    """The options that decide how each variable is stored."""

    dtype: CheckpointDtype
    source_dtype: CheckpointDtype | None
    keep: Sequence[str]
    drop_optimizer: bool
    per_tensor: bool


class _Outcome(NamedTuple):
    reason: Reason
    detail: str
    values: Array | None = None
    """None if the variable is copied as it is, or dropped."""
    scales: Floats | None = None


class Converter:
    """Converts and writes one variable at a time. Without a writer it makes a dry run."""

    def __init__(self, reader: Reader, writer: Writer | None, rules: Rules) -> None:
        self._reader, self._writer, self._rules = reader, writer, rules
        self._catalog = reader.catalog
        self._scale_chooser = ScaleChooser(reader, rules.per_tensor)
        self._dropped = {
            name
            for name, variable in self._catalog.variables.items()
            if rules.drop_optimizer and variable.role == "optimizer" and not self._is_kept(name)
        }
        self.warnings: list[str] = []

    def convert(self, variable: Variable) -> ConvertedVariable:
        """Converts, copies or drops one variable, and returns what was done."""
        name, catalog = variable.name, self._catalog
        entries = [catalog.index.entries[name], *filter(None, [catalog.scales.get(name)])]
        outcome = self._by_rule(variable) or self._by_value(variable)
        if outcome.values is not None:
            written = [self._write(entries[0], outcome.values)]
            if outcome.scales is not None:
                scales = Entry(int8.scales_key(name), "float32", outcome.scales.shape, 0)
                written.append(self._write(scales, outcome.scales))
        elif name in self._dropped:
            written = []
        else:
            written = [self._copy(entry) for entry in entries]
        return ConvertedVariable(
            name=name,
            label=variable.label,
            shape=variable.shape,
            role=variable.role,
            source_dtype=variable.dtype,
            storage=written[0].dtype if written else None,
            reason=outcome.reason,
            detail=outcome.detail,
            bytes_before=sum(entry.bytes for entry in entries),
            bytes_after=sum(entry.bytes for entry in written),
        )

    def _by_rule(self, variable: Variable) -> _Outcome | None:
        """Returns why a variable is not converted, if that can be told without its values."""
        rules, name = self._rules, variable.name
        if name in self._dropped:
            return _Outcome("dropped", "optimizer state, left out")
        if name == OBJECT_GRAPH_KEY and self._dropped and self._catalog.index.object_graph:
            graph = without_keys(self._catalog.index.object_graph, self._dropped)
            return _Outcome("not_weight", "without the optimizer's state", np.array(graph, object))
        if variable.role != "weight":
            detail = "optimizer state" if variable.role == "optimizer" else "not a weight"
            return _Outcome("not_weight", detail)
        if variable.dtype == rules.dtype:
            return _Outcome("already", f"is {rules.dtype} already")
        if self._is_kept(name):
            return _Outcome("keep", "named by --keep")
        if rules.source_dtype not in (None, variable.dtype):
            return _Outcome("not_selected", f"is not {rules.source_dtype}")
        if variable.dtype not in (*FLOAT_TYPES, "int8"):
            return _Outcome("unsupported", f"{variable.dtype} weights are not converted")
        if self._catalog.index.entries[name].is_partial:
            return _Outcome("unsupported", "only some of its slices are in this checkpoint")
        if rules.dtype == "int8" and name not in self._scale_chooser.layouts:
            return _Outcome("not_kernel", "only kernels are stored as int8")
        return None

    def _by_value(self, variable: Variable) -> _Outcome:
        dtype, values = self._rules.dtype, self._reader.floats(variable.name)
        codec = UINT8 if dtype == "int8" else CODECS[dtype]
        if hazard := codec.hazard_of(values):
            # No model has int8 variables, so such a kernel cannot stay as it is.
            return _Outcome(
                hazard.kind, hazard.detail, values if variable.dtype == "int8" else None
            )
        if not codec.has_levels:
            return _Outcome("selected", f"a weight, stored as {dtype}", cast(values, dtype))
        scales = self._scale_chooser.choose(variable.name, values)
        self.warnings += filter(None, [scales.warning])
        grid = int8.grid_of(values.shape, scales.values)
        levels = codec.encode(values, Rounding(grid.layout, fixed_grid=grid)).codes
        return _Outcome("selected", scales.detail, levels, scales.values)

    def _is_kept(self, name: str) -> bool:
        return any(matches(alias, self._rules.keep) for alias in self._catalog.names_of(name))

    def _copy(self, entry: Entry) -> Entry:
        pieces = self._reader.pieces(entry.name)  # a dry run verifies the checksums too
        if self._writer:
            self._writer.add_pieces(entry, pieces)
        return entry

    def _write(self, entry: Entry, values: Array) -> Entry:
        if entry.dtype == "string":  # stored after its length and a checksum of that
            length = len(values.item())
            entry = replace(entry, bytes=len(encode_varint(length)) + 4 + length)
        else:
            entry = replace(entry, dtype=values.dtype.name, bytes=values.nbytes)
        if self._writer:
            self._writer.add_array(entry, values)
        return entry

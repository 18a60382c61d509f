"""The `rounding` entries of a plan file, which hold what was fitted to samples.

Every reader raises ValueError for an entry that is damaged.
"""

import base64
import zlib
from dataclasses import replace
from typing import Any

import numpy as np

from graphhalf.core.plan import Choice
from graphhalf.precision.codebooks import DIMENSIONS, code_counts
from graphhalf.precision.codecs import LevelCodec
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.grid import Grid
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.vectors import DROPPED, VectorCodes, allows_basis

_SMALLEST_STEP, _LARGEST_STEP = float(np.finfo(np.float32).tiny), float(np.finfo(np.float32).max)
_STAGES = [[first, *second] for first in DIMENSIONS for second in ([], *([n] for n in DIMENSIONS))]
_MOST_GROUPS = 12


def rounding_entry(choice: Choice) -> dict[str, Any]:
    """Returns the keys that record a choice's fitted codes. There are none if it has none."""
    if vectors := choice.vectors:
        return {
            "groups": vectors.groups,
            "step": float(vectors.step),
            "scales": _as_text(vectors.channel_scales, "<f2"),
            "bases": [_as_text(basis, "<f2") for basis in vectors.bases],
            "column_groups": _as_text(vectors.group_of_column, "i1"),
            "column_scales": _as_text(vectors.column_scales, "i1"),
            "codes": _as_text(vectors.codes, "i1"),
        }
    if (grid := choice.grid) is None and choice.offsets is None:
        return {}
    return {
        "per_channel": choice.weight.rounding().per_channel,
        "step": float(grid.step) if grid else None,
        "scales": _as_text(grid.scales if grid else None, "<f2"),
        "input_scales": _as_text(grid.input_scales if grid else None, "i1"),
        "offsets": _as_text(choice.offsets, "i1"),
    }


def with_rounding(choice: Choice, entry: Any) -> Choice:
    """Returns a choice of 8 bits or fewer, with the fitted codes that the entry records."""
    weight = choice.weight
    if not isinstance(choice.codec, LevelCodec):
        return replace(choice, vectors=_vectors(weight.layout, entry))
    if field(entry, "per_channel", bool) != weight.rounding().per_channel:
        raise ValueError(f"{weight.name} was rounded for another --config or other --outputs")
    offsets = _optional_array(entry, "offsets", "i1", weight.count)
    return replace(
        choice,
        grid=None if entry.get("step") is None else _grid(choice.codec, weight.layout, entry),
        offsets=None if offsets is None else offsets.reshape(weight.shape),
    )


def field(entry: Any, key: str, kind: type) -> Any:
    """Returns a value of a JSON object, which must be of that type."""
    if not isinstance(entry, dict) or type(entry.get(key)) is not kind:
        raise ValueError(f"'{key}' is missing or of the wrong type")
    return entry[key]


def _grid(codec: LevelCodec, layout: KernelLayout, entry: Any) -> Grid:
    step = field(entry, "step", float)
    scales = _optional_array(entry, "scales", "<f2", layout.channels)
    of_inputs = _optional_array(entry, "input_scales", "i1", layout.columns)
    if not (
        _SMALLEST_STEP <= step <= _LARGEST_STEP
        and (scales is not None) == entry["per_channel"]
        and (scales is None or ((scales > 0) & (scales <= 1)).all())
        and (of_inputs is None or (of_inputs > 0).all())
    ):
        raise ValueError(f"the step or the scales of {entry['name']} are out of range")
    scales = None if scales is None else scales.astype(np.float32)
    return codec.stored_grid(layout, step, scales, of_inputs)


def _vectors(layout: KernelLayout, entry: Any) -> VectorCodes:
    groups, step = field(entry, "groups", list), field(entry, "step", float)
    of_column = _array(entry, "column_groups", "i1", layout.columns)
    if not (
        0 < len(groups) <= _MOST_GROUPS
        and all(group in _STAGES for group in groups)
        and {*of_column.tolist()} - {DROPPED} == {*range(len(groups))}
    ):
        raise ValueError(f"the groups of {entry['name']} do not fit its columns")
    stages = tuple(tuple(map(int, group)) for group in groups)
    lengths = np.array([sum(code_counts(each, layout.channels)) for each in stages])
    codes = _array(entry, "codes", "i1", int(lengths[of_column[of_column != DROPPED]].sum()))

    scales = _array(entry, "scales", "<f2", layout.channels).astype(np.float32)
    column_scales = _array(entry, "column_scales", "i1", layout.columns)
    if not (
        np.isfinite(scales).all()
        and _SMALLEST_STEP <= step <= _LARGEST_STEP / max(float(np.abs(scales).max()), 1)
        and not column_scales[of_column == DROPPED].any()
    ):
        raise ValueError(f"the step or the scales of {entry['name']} are out of range")
    bases = _bases(layout, entry)
    return VectorCodes(
        layout, stages, of_column, codes, column_scales, bases, scales, np.float32(step)
    )


def _bases(layout: KernelLayout, entry: Any) -> tuple[Floats, ...]:
    if not (texts := field(entry, "bases", list)):
        return ()
    if len(texts) != len(layout.window) or not allows_basis(layout):
        raise ValueError(f"the bases of {entry['name']} do not fit its shape")
    bases = tuple(
        _array({**entry, "bases": text}, "bases", "<f2", n * n).astype(np.float32).reshape(n, n)
        for text, n in zip(texts, layout.window, strict=True)
    )
    if not all((np.abs(basis) <= 1).all() for basis in bases):
        raise ValueError(f"the bases of {entry['name']} are out of range")
    return bases


def _as_text(values: Array | None, dtype: str) -> str | None:
    if values is None:
        return None
    return base64.b64encode(zlib.compress(values.astype(dtype).tobytes())).decode()


def _optional_array(entry: Any, key: str, dtype: str, count: int) -> Array | None:
    return None if key in entry and entry[key] is None else _array(entry, key, dtype, count)


def _array(entry: Any, key: str, dtype: str, count: int) -> Array:
    packed = base64.b64decode(field(entry, key, str), validate=True)
    inflater, size = zlib.decompressobj(), count * np.dtype(dtype).itemsize
    data = inflater.decompress(packed, size + 1)
    if len(data) != size or not inflater.eof:
        raise ValueError(f"the rounding of {entry['name']} does not fit its shape")
    return np.frombuffer(data, dtype)

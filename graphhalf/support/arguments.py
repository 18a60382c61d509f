"""Checking the types of the Python API's arguments against their annotations."""

from collections.abc import Collection, Mapping, Sequence
from numbers import Integral, Real
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np

from graphhalf.errors import UsageError

_ALSO: dict[type, Any] = {float: (Real, np.bool_), int: Integral, bool: (int, np.bool_)}


def check_type(name: str, value: object, annotation: Any) -> None:
    if not _fits(value, annotation):
        wanted = getattr(annotation, "__name__", "") if not get_args(annotation) else annotation
        wanted = str(wanted).replace("collections.abc.", "").replace("os.PathLike[str]", "Path")
        raise UsageError(f"{name} takes {wanted}, not {value!r:.60}.")


def _fits(value: Any, annotation: Any) -> bool:
    origin, parts = get_origin(annotation), get_args(annotation)
    if origin in (Union, UnionType):
        return any(_fits(value, part) for part in parts)
    if origin is Mapping:
        pairs = value.items() if isinstance(value, Mapping) else [(None, None)]
        return all(_fits(key, parts[0]) and _fits(item, parts[1]) for key, item in pairs)
    if origin is Sequence:
        is_many = isinstance(value, Collection) and not isinstance(value, str | bytes | Mapping)
        return is_many and all(_fits(item, parts[0]) for item in value)
    return isinstance(value, origin or _ALSO.get(annotation, annotation))

"""Checking the types of the Python API's arguments against their annotations."""

import os
from collections.abc import Collection, Iterable, Mapping, Sequence
from numbers import Integral, Real
from types import UnionType
from typing import Any, Union, get_args, get_origin

import numpy as np
from numpy.typing import NDArray

from graphhalf.errors import UsageError, reraised_as
from graphhalf.support.lazy import Lazy, spooled

_ALSO: dict[type, Any] = {float: (Real, np.bool_), int: Integral, bool: (int, np.bool_)}


def check_type(name: str, value: object, annotation: Any) -> None:
    """Raises UsageError if the argument `name` does not fit its type annotation."""
    if not _fits(value, annotation):
        wanted = getattr(annotation, "__name__", "") if not get_args(annotation) else annotation
        wanted = str(wanted).replace("collections.abc.", "").replace("os.PathLike[str]", "Path")
        wanted = wanted.replace(str(NDArray[Any]), "ndarray")
        if get_origin(annotation) is Sequence and isinstance(value, Lazy | tuple | list):
            item = next(each for each in value if not _fits(each, get_args(annotation)[0]))
            raise UsageError(f"{name} takes {wanted}, but holds {item!r:.60}.")
        raise UsageError(f"{name} takes {wanted}, not {value!r:.60}.")


@reraised_as(UsageError, "samples cannot be read as arrays: {}.")
def as_samples(given: Any) -> Any:
    """Returns the `samples` argument as a sequence of paths, arrays and feeds, if it holds those.

    An iterator is read once, and its items are kept in a temporary file.
    """
    is_text = getattr(getattr(given, "dtype", None), "kind", None) in ("O", "U")  # paths, then
    if isinstance(given, Mapping) or (hasattr(given, "__array__") and not is_text):
        return (as_numpy(given),)
    if isinstance(given, str | bytes | Lazy) or not isinstance(given, Iterable):
        return given
    if isinstance(given, Sequence):
        return given if all(map(_is_path, given)) else tuple(map(as_numpy, given))
    kept = spooled(map(as_numpy, given))
    return tuple(kept) if kept and all(map(_is_path, kept)) else kept


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def as_numpy(value: Any) -> Any:
    """Converts a tensor, or a mapping of tensors, to NumPy. Anything else is returned as it is."""
    if isinstance(value, Mapping):
        return {name: np.asarray(each) for name, each in value.items()}
    return np.asarray(value) if hasattr(value, "__array__") and not _is_path(value) else value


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

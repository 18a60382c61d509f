"""A result as plain data, for `--json`. Its keys are the result's field names."""

import math
from collections.abc import Mapping
from dataclasses import fields, is_dataclass
from pathlib import PurePath
from typing import Any

import numpy as np


def as_data(result: object) -> Any:
    """Turns any result into dicts, lists and scalars. NaN and infinity become None."""
    if isinstance(result, float):
        return result if math.isfinite(result) else None
    if result is None or isinstance(result, str | int):
        return result
    if is_dataclass(result):
        return {field.name: as_data(getattr(result, field.name)) for field in fields(result)}
    if isinstance(result, Mapping):
        return {key: as_data(value) for key, value in result.items()}
    if isinstance(result, list | tuple):
        return [as_data(item) for item in result]
    if isinstance(result, np.ndarray | np.generic):
        return as_data(result.tolist())
    if isinstance(result, bytes):
        return result.decode(errors="backslashreplace")
    if isinstance(result, PurePath | complex):
        return str(result)
    raise TypeError(f"{type(result).__name__} has no JSON form")

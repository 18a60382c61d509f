"""A weight's values in another float type."""

import numpy as np

from graphhalf.precision.floats import Array, Floats, HalfType, narrow
from graphhalf.precision.guard import in_chunks
from graphhalf.support.optional import require

HALF_TYPES: dict[str, HalfType] = {"float16": "float16", "bfloat16": "bfloat16"}
FLOAT_TYPES = ("float16", "bfloat16", "float32")


def cast(values: Floats, dtype: str) -> Array:
    """Overflow gives infinity, so ask the range guard first."""
    if dtype not in HALF_TYPES:
        return values.astype(dtype, copy=False)
    bits, filled = np.empty(values.size, np.uint16), 0
    for chunk in in_chunks(values)():  # so that the encoder's temporary arrays stay small
        bits[filled : filled + chunk.size] = narrow(chunk, HALF_TYPES[dtype])
        filled += chunk.size
    numpy_type: type[np.generic] = require("tensorflow").as_dtype(dtype).as_numpy_dtype
    return bits.reshape(values.shape).view(numpy_type)

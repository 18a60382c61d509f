"""A weight's values in another float type."""

import numpy as np

from graphhalf.precision.codecs import FLOAT32, HALVES
from graphhalf.precision.floats import Array, Floats
from graphhalf.support.optional import require

FLOAT_TYPES = (*HALVES, FLOAT32.name)


def cast(values: Floats, dtype: str) -> Array:
    """Returns the values as `dtype`. Overflow gives infinity, so check the range first."""
    if dtype not in HALVES:
        return values.astype(dtype, copy=False)
    numpy_type: type[np.generic] = require("tensorflow").as_dtype(dtype).as_numpy_dtype
    return HALVES[dtype].encode(values).codes.view(numpy_type)

"""Seeded noise, for a check that is given no samples."""

from collections.abc import Sequence
from functools import partial

import numpy as np

from graphhalf.core.signature import shape_flag
from graphhalf.errors import UsageError
from graphhalf.precision.floats import Array
from graphhalf.results import Input
from graphhalf.support import limits
from graphhalf.support.text import shape_text
from graphhalf.verification.samples import Sample, is_flag

_COUNT = 4


def random_samples(inputs: Sequence[Input]) -> list[Sample]:
    rng = np.random.default_rng(0)
    feeds = [{x.name: _random(x, rng) for x in inputs} for _ in range(_COUNT)]
    return [Sample(f"noise[{n}]", partial(dict, feed)) for n, feed in enumerate(feeds)]


def _random(tensor: Input, rng: np.random.Generator) -> Array:
    if is_flag(tensor):
        return np.array(False)
    is_number = tensor.dtype.startswith(("float", "uint8"))
    if not is_number or tensor.shape == ():
        raise UsageError(
            f"A value for the input {tensor.name} ({tensor.dtype}) cannot be guessed. "
            "Give real inputs with --samples: .npz files that hold one value for each input."
        )
    if tensor.shape is None or None in tensor.shape[1:]:
        raise UsageError(
            f"The shape of the input {tensor.name} is {shape_text(tensor.shape)}. Give it, as in "
            f"{shape_flag(tensor)}, or give real inputs with --samples."
        )
    shape = tuple(1 if size is None else size for size in tensor.shape)
    if np.prod(shape, dtype=float) > limits.EXPANDED_TENSOR_VALUES:
        raise UsageError(f"The input {tensor.name} is {shape_text(shape)}: too large to make up.")
    if tensor.dtype == "uint8":
        return rng.integers(0, 256, shape, np.uint8)
    return rng.random(shape, np.float32).astype(tensor.dtype)

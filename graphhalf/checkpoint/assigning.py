"""Giving a live variable its saved value, in the variable's own type."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from graphhalf.checkpoint.casting import FLOAT_TYPES, cast
from graphhalf.checkpoint.reading import Reader
from graphhalf.checkpoint.roles import short_name
from graphhalf.errors import InputError
from graphhalf.precision.codecs import HALVES, Codec
from graphhalf.precision.floats import Array, Floats
from graphhalf.precision.guard import NON_FINITE
from graphhalf.support.optional import require
from graphhalf.support.private_tensorflow import storage_of_keras_variable
from graphhalf.support.text import listed, shape_text


class Assigner:
    """Checks saved values against live variables, assigns them, and records which were used."""

    def __init__(self, reader: Reader) -> None:
        self._tf = require("tensorflow")
        self.reader, self.catalog = reader, reader.catalog
        # Ordered sets: the keys that variables have taken, and the weights that none has.
        self.restored: dict[str, None] = {}
        self.unused = {key: None for key, v in self.catalog.variables.items() if v.role == "weight"}

    def mark_taken(self, *keys: str) -> None:
        """Records that variables have received the values of these keys."""
        for key in keys:
            self.restored[key] = None
            self.unused.pop(key, None)

    def mismatch(self, key: str, dtype: Any, shape: Any) -> str | None:
        """Returns why a saved value cannot go into a variable of that type and shape, or None."""
        saved, wanted = self.catalog.variables[key], self._type_name(dtype)
        shape = self._tf.TensorShape(shape)
        if not shape.is_compatible_with(saved.shape):
            return (
                f"{self._describe(key)} is {shape_text(saved.shape)} in the checkpoint but "
                f"{shape_text(shape.as_list())} in the model"
            )
        is_float = saved.dtype in FLOAT_TYPES or key in self.catalog.scales
        if wanted == saved.dtype or (is_float and wanted in (*FLOAT_TYPES, "float64")):
            return None
        return f"{self._describe(key)} is {saved.dtype} in the checkpoint but {wanted} in the model"

    def refuse(self, mismatches: Sequence[str | None], missing: Sequence[str] = ()) -> None:
        """Raises one error for everything that is wrong, if anything is."""
        problems = list(filter(None, mismatches))
        remedy = "Build the model as it was saved"
        if missing:
            problems.insert(0, f"it has no value for {listed(missing, most=20)}")
            unused = list(map(short_name, self.unused))
            if unused:
                problems[0] += f" (it has {listed(unused)})"
            remedy += ", or pass allow_missing=True to restore the rest"
        if problems:
            rest = f"; and {len(problems) - 20:,} more" if len(problems) > 20 else ""
            raise InputError(
                f"{self.catalog.prefix} does not fit the model: {'; '.join(problems[:20])}{rest}. "
                f"{remedy}."
            )

    def value(self, key: str, dtype: Any) -> Array:
        """Returns a saved value as `dtype`. Raises InputError if it is out of that type's range."""
        wanted = self._type_name(dtype)
        if wanted == self.catalog.variables[key].dtype:
            return self.reader.stored(key)
        values = self.reader.floats(key)
        if wanted in HALVES:
            self._guard(key, values, HALVES[wanted])
        return cast(values, wanted)

    def assign(self, key: str, variable: Any) -> None:
        """Assigns a saved value to an eager variable, also inside a `tf.function` or a replica."""
        with self._tf.init_scope():
            value = self.value(key, variable.dtype)
            storage = storage_of_keras_variable(variable, value)
            if storage is not None:
                for replica in replicas_of(storage):
                    replica.assign(share_of(storage, value))

    def _guard(self, key: str, values: Floats, codec: Codec) -> None:
        hazard = codec.hazard_of(values)
        if hazard == NON_FINITE:  # those survive any float type, but may hide other trouble
            hazard = codec.hazard_of(values[np.isfinite(values)])
        if hazard is None:
            return
        message = (
            f"{self.catalog.prefix}: {self._describe(key)} does not fit a {codec.name} variable: "
            f"{hazard.detail}. Make that variable float32."
        )
        # An optimizer's tiny averages are soon learnt again, and a weight's values are not.
        if hazard.kind == "overflow" or self.catalog.variables[key].role == "weight":
            raise InputError(message)
        warnings.warn(message, stacklevel=1)

    def _describe(self, key: str) -> str:
        label = self.catalog.variables[key].label
        return short_name(key) + (f" ({label})" if label else "")

    def _type_name(self, dtype: Any) -> str:
        return str(self._tf.as_dtype(dtype).base_dtype.name)


def replicas_of(variable: Any) -> Sequence[Any]:
    """Returns each replica of a distributed variable, or else the variable itself.

    Within one replica, assigning to a distributed variable would change only its own copy.
    """
    is_distributed = isinstance(variable, require("tensorflow").distribute.DistributedValues)
    return variable.values if is_distributed else (variable,)


def share_of(variable: Any, value: Array, replicas: int | None = None) -> Array:
    """Returns the value for each replica.

    A variable that is summed on reading was saved as the sum.
    """
    tf, count = require("tensorflow"), replicas or len(replicas_of(variable))
    if (
        count > 1
        and variable.synchronization == tf.VariableSynchronization.ON_READ
        and variable.aggregation == tf.VariableAggregation.SUM
    ):
        return np.asarray(value / count).astype(value.dtype)
    return value

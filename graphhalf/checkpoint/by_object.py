"""Restoring an object-based checkpoint: TensorFlow matches the objects, and we fill them."""

import weakref
from collections.abc import Callable
from typing import Any

from graphhalf.checkpoint.assigning import Assigner
from graphhalf.checkpoint.live_objects import is_variable, live_variables
from graphhalf.errors import InputError, gist
from graphhalf.support.optional import require
from graphhalf.support.private_tensorflow import restore_intercepting_variables


def restore_objects(assigner: Assigner, root: Any, allow_missing: bool) -> Callable[[], list[str]]:
    """Restores the objects, and returns a function that names the variables without a value."""
    tf = require("tensorflow")
    matched: weakref.WeakValueDictionary[int, Any] = weakref.WeakValueDictionary()
    existing: list[tuple[str, Any]] | None = []  # None once they are restored

    def take(key: str, variable: Any) -> bool:
        if key not in assigner.catalog.variables or not is_variable(variable):
            return False
        if existing is None:
            assigner.refuse([assigner.mismatch(key, variable.dtype, variable.shape)])
            assigner.assign(key, variable)
        else:
            existing.append((key, variable))
        matched[id(variable)] = variable
        assigner.mark_taken(key)
        settle()
        return True

    def settle() -> None:
        """Silences TensorFlow's warning about unused values, unless a weight is among them."""
        if existing is None and (allow_missing or not assigner.unused):
            status.expect_partial()

    def find_missing() -> list[str]:
        variables = live_variables(root)
        return [v.path for v in variables if v.is_required and id(v.variable) not in matched]

    checkpoint = root if isinstance(root, tf.train.Checkpoint) else tf.train.Checkpoint(root)
    try:
        status = restore_intercepting_variables(checkpoint, assigner.reader.tensorflow_prefix, take)
    except tf.errors.OpError as error:
        raise InputError(
            f"{assigner.catalog.prefix}: TensorFlow cannot restore it ({gist(error)}). "
            "Build the model as it was saved, or copy the checkpoint again."
        ) from error
    pairs, existing = existing or [], None
    settle()
    assigner.refuse(
        [assigner.mismatch(key, variable.dtype, variable.shape) for key, variable in pairs],
        () if allow_missing else find_missing(),
    )
    for key, variable in pairs:
        assigner.assign(key, variable)
    return find_missing

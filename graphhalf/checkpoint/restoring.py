"""Restoring a checkpoint into variables of any float type, one tensor at a time."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from graphhalf.checkpoint.assigning import Assigner
from graphhalf.checkpoint.by_name import creator_of_restored, restore_named, restore_session
from graphhalf.checkpoint.by_object import restore_objects
from graphhalf.checkpoint.catalog import read_catalog
from graphhalf.checkpoint.reading import Reader
from graphhalf.checkpoint.roles import short_name
from graphhalf.errors import InputError, UsageError
from graphhalf.support.files import StrPath
from graphhalf.support.optional import require
from graphhalf.support.text import listed


class RestoreStatus:
    """The state of a restore. It stays up to date as further variables are created."""

    def __init__(self, assigner: Assigner, find_missing: Callable[[], Sequence[str]]) -> None:
        self._assigner, self._find_missing = assigner, find_missing

    @property
    def restored(self) -> tuple[str, ...]:
        """The keys whose values went into variables."""
        return tuple(self._assigner.restored)

    @property
    def missing(self) -> tuple[str, ...]:
        """The model's variables that the checkpoint has no value for."""
        return tuple(self._find_missing())

    @property
    def unused(self) -> tuple[str, ...]:
        """The keys of the weights that no variable has taken."""
        return tuple(self._assigner.unused)

    def assert_complete(self) -> None:
        """Raises InputError, naming them, if anything is missing or unused."""
        problems = [
            f"{problem} {listed(list(map(short_name, names)), most=20)}"
            for problem, names in (
                ("it has no value for", self.missing),
                ("no variable has taken", self.unused),
            )
            if names
        ]
        if problems:
            raise InputError(
                f"{self._assigner.catalog.prefix} is not fully restored: {'; '.join(problems)}. "
                "Build the whole model, as it was saved."
            )


def restore_checkpoint(path: StrPath, target: Any, *, allow_missing: bool = False) -> RestoreStatus:
    """Restores a checkpoint into `target`, casting each value to the type of its variable.

    `target` is a `tf.train.Checkpoint`, a Keras model, a `tf.Module` or a TensorFlow 1 session.
    An object-based checkpoint also restores the variables that an object gains later.

    Raises InputError, before any variable is changed, if a shape differs or, unless
    `allow_missing`, if a variable has no saved value.
    """
    assigner = Assigner(Reader(read_catalog(path)))
    tf = require("tensorflow")
    if isinstance(target, tf.compat.v1.Session | tf.compat.v1.InteractiveSession):
        return RestoreStatus(assigner, restore_session(assigner, target, allow_missing))
    if not tf.compat.v1.executing_eagerly_outside_functions():
        raise UsageError("A TensorFlow 1 graph keeps its values in a session, so pass the session.")
    try:
        tf.train.TrackableView.children(target)
    except AttributeError:
        raise UsageError(
            f"Cannot restore into a {type(target).__name__}. Pass a tf.train.Checkpoint, "
            "a Keras model, a tf.Module or a tf.compat.v1.Session."
        ) from None
    restore = restore_named if assigner.catalog.index.object_graph is None else restore_objects
    return RestoreStatus(assigner, restore(assigner, target, allow_missing))


@contextmanager
def restore_on_create(path: StrPath) -> Iterator[RestoreStatus]:
    """Within this block, each new variable starts from the value saved under its name.

    It serves TensorFlow 1 code, which has no objects to match. In a graph, a variable gets its
    value when its initializer runs. Raises InputError for a variable without a fitting value.
    """
    assigner = Assigner(Reader(read_catalog(path)))
    with require("tensorflow").variable_creator_scope(creator_of_restored(assigner)):
        yield RestoreStatus(assigner, tuple)

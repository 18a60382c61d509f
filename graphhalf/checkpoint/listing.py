"""Looking inside a checkpoint."""

import numpy as np

from graphhalf.checkpoint.catalog import Variable, read_catalog
from graphhalf.checkpoint.reading import Reader
from graphhalf.precision.floats import Array
from graphhalf.support.files import StrPath

__all__ = ["Variable", "list_variables", "load_variable"]


def list_variables(path: StrPath) -> tuple[Variable, ...]:
    """Returns every tensor of a checkpoint, in order of name. This does not need TensorFlow.

    `path` is a folder, a prefix or any of the checkpoint's files.
    """
    return tuple(read_catalog(path).variables.values())


def load_variable(path: StrPath, name: str) -> Array:
    """Returns one tensor in the type that it is stored in, with its slices joined.

    `name` is a key, with or without its `/.ATTRIBUTES/VARIABLE_VALUE`, or a label.
    """
    catalog = read_catalog(path)
    key = catalog.find(name)
    return np.require(Reader(catalog).stored(key), requirements="W")

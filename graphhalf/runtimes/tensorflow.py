"""Running a frozen graph in TensorFlow."""

from collections.abc import Collection, Mapping, Sequence
from copy import deepcopy
from typing import Any

import numpy as np

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError, reraised_as
from graphhalf.precision.floats import Array
from graphhalf.runtimes.base import by_output
from graphhalf.runtimes.side_effects import has_side_effects, remove_side_effects
from graphhalf.support.optional import require

_LARGE_GRAPH_BYTES, _LARGE_CONSTANT_BYTES = 2**26, 2**18


class TensorFlow:
    """The `Runtime` for frozen graphs."""

    name = "tensorflow"
    package: str | None = "tensorflow"

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        session = Session(model.path.read_bytes())
        return Run(version(), by_output(outputs, (session.run(feed, outputs) for feed in feeds)))


def version() -> str:
    """Returns TensorFlow's version."""
    return str(require("tensorflow").__version__)


class Session:
    """A frozen graph that is loaded in TensorFlow. No op in it can reach outside the process."""

    def __init__(self, serialized: bytes) -> None:
        tf = require("tensorflow", "Running a model in TensorFlow")
        self._constants: dict[str, Array] = {}
        # What can be skipped depends on what is fed and fetched, so such a graph is loaded later.
        self._with_side_effects: Any = None
        self._loaded_for: object = None
        with reraised_as(RunError):
            graph_def = tf.compat.v1.GraphDef.FromString(serialized)
            if len(serialized) > _LARGE_GRAPH_BYTES:
                self._take_out_large_constants(graph_def)
            if has_side_effects(graph_def):
                self._with_side_effects = graph_def
            else:
                self._load(graph_def)

    def run(self, feed: Mapping[str, Any], tensors: Sequence[str]) -> list[Array]:
        """Returns the values of `tensors` when the graph is given the values in `feed`."""
        values = {tensor_name(name): value for name, value in {**self._constants, **feed}.items()}
        fetches = [tensor_name(name) for name in tensors]
        with reraised_as(RunError):
            if self._with_side_effects is not None:
                self._load_without_side_effects(fetches, {*values})
            results = self._session.run(fetches, values)
        return [np.asarray(result) for result in results]

    def _load(self, graph_def: Any) -> None:
        tf = require("tensorflow")
        with tf.Graph().as_default() as graph:
            tf.import_graph_def(graph_def, name="")
        config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
        self._session = tf.compat.v1.Session(graph=graph, config=config)

    def _load_without_side_effects(self, fetches: Sequence[str], fed: Collection[str]) -> None:
        if self._loaded_for != (fetches, fed):
            remove_side_effects(graph_def := deepcopy(self._with_side_effects), fetches, fed)
            self._load(graph_def)
            self._loaded_for = (fetches, fed)

    def _take_out_large_constants(self, graph_def: Any) -> None:
        """A session holds about ten copies of a Const, and none of a feed."""
        for node in (node for node in graph_def.node if node.op == "Const" and not node.input):
            if len((tensor := node.attr["value"].tensor).tensor_content) > _LARGE_CONSTANT_BYTES:
                self._constants[node.name] = aligned(require("tensorflow").make_ndarray(tensor))
                node.op = "Placeholder"
                node.attr["shape"].shape.CopyFrom(tensor.tensor_shape)
                del node.attr["value"]


def aligned(values: Array) -> Array:
    """Returns a copy on a 64-byte boundary, which TensorFlow need not copy on every run."""
    room = np.empty(values.nbytes + 64, np.uint8)
    start = -room.ctypes.data % 64
    copy = room[start : start + values.nbytes].view(values.dtype).reshape(values.shape)
    copy[...] = values
    return copy


def tensor_name(name: str) -> str:
    """Returns the name of a tensor. A node's name stands for its first output."""
    return name if ":" in name else f"{name}:0"

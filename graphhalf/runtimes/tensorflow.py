"""Running a frozen graph in TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError, reraised_as
from graphhalf.precision.floats import Array
from graphhalf.runtimes.base import by_output
from graphhalf.support.optional import require


class TensorFlow:
    name = "tensorflow"
    package: str | None = "tensorflow"

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        session = Session(model.path.read_bytes())
        return Run(version(), by_output(outputs, (session.run(feed, outputs) for feed in feeds)))


def version() -> str:
    return str(require("tensorflow").__version__)


class Session:
    def __init__(self, serialized: bytes) -> None:
        tf = require("tensorflow", "Running a model in TensorFlow")
        with reraised_as(RunError), tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(serialized), name="")
            config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
            self._session = tf.compat.v1.Session(graph=graph, config=config)

    def run(self, feed: Mapping[str, Any], tensors: Sequence[str]) -> list[Array]:
        values = {tensor_name(name): value for name, value in feed.items()}
        with reraised_as(RunError):
            results = self._session.run([tensor_name(name) for name in tensors], values)
        return [np.asarray(result) for result in results]


def tensor_name(name: str) -> str:
    return name if ":" in name else f"{name}:0"

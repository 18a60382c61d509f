"""Running a frozen graph in TensorFlow."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from graphhalf.core.running import Feed, ModelFile, Run, as_run_error, by_output
from graphhalf.core.weight import Weight
from graphhalf.errors import RunError
from graphhalf.graphdef.scopes import Scope, control_inputs, node_name
from graphhalf.graphdef.signature import tensor_name
from graphhalf.graphdef.tensors import store
from graphhalf.precision.floats import Array, Floats
from graphhalf.support import limits
from graphhalf.support.optional import require


class TensorFlow:
    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        session = _Session(model.path.read_bytes())
        return Run(version(), by_output(outputs, [session.run(feed, outputs) for feed in feeds]))


def version() -> str:
    return str(require("tensorflow").__version__)


def check_affordable(scopes: Mapping[str, Scope]) -> None:
    """A runtime spells out every Const, however few bytes it takes in the file."""
    for scope in scopes.values():
        for constant in scope.constants():
            if constant.count > max(limits.EXPANDED_TENSOR_VALUES, constant.content_bytes):
                raise RunError(
                    f"{scope.graph.label}: {constant.node.name} stands for {constant.count:,} "
                    "values, too many to run. Check that the graph is not damaged."
                )


class TensorFlowProbe:
    """A session accepts a feed for a Const, so most weights are swapped without reloading."""

    def __init__(self, scopes: Mapping[str, Scope], weights: Sequence[Weight]) -> None:
        check_affordable(scopes)
        self._scopes, main = scopes, scopes[""]
        # All are fed every time, because each new set of feeds has the graph optimised again.
        self._fed = {
            weight.name: _aligned(weight.values())
            for weight in weights
            if weight.name in main.nodes and not control_inputs(main.nodes[weight.name])
        }
        self._built_in: dict[str, Floats] = {}
        self._session = self._load()

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> list[list[Array]]:
        built_in = {name: values for name, values in weights.items() if name not in self._fed}
        if built_in.keys() != self._built_in.keys() or any(
            values is not self._built_in[name] for name, values in built_in.items()
        ):
            self._built_in = built_in
            self._session = self._load()
        swapped = {name: _aligned(values) for name, values in weights.items() if name in self._fed}
        return [self._session.run({**self._fed, **swapped, **feed}, tensors) for feed in feeds]

    def needed_by(self, outputs: Sequence[str]) -> set[str]:
        functions = (scope for scope in self._scopes.values() if scope.function is not None)
        inner = {scope.qualified(name) for scope in functions for name in scope.nodes}
        return inner | self._scopes[""].ancestors(map(node_name, outputs))

    def _load(self) -> "_Session":
        graph = self._scopes[""].graph.copy()
        for scope in graph.scopes.values() if self._built_in else ():
            for name, node in scope.nodes.items():
                if (values := self._built_in.get(scope.qualified(name))) is not None:
                    store(graph, node, "float32", values.tobytes())
        return _Session(graph.serialized().to_bytes())


class _Session:
    def __init__(self, serialized: bytes) -> None:
        tf = require("tensorflow", "Running a model in TensorFlow")
        with as_run_error(), tf.Graph().as_default() as graph:
            tf.import_graph_def(tf.compat.v1.GraphDef.FromString(serialized), name="")
            config = tf.compat.v1.ConfigProto(allow_soft_placement=True)
            self._session = tf.compat.v1.Session(graph=graph, config=config)

    def run(self, feed: Mapping[str, Any], tensors: Sequence[str]) -> list[Array]:
        values = {tensor_name(name): value for name, value in feed.items()}
        with as_run_error():
            results = self._session.run([tensor_name(name) for name in tensors], values)
        return [np.asarray(result) for result in results]


def _aligned(values: Floats) -> Floats:
    """TensorFlow copies a feed on every run unless it starts on a 64-byte boundary."""
    room = np.empty(values.size + 16, np.float32)
    start = -room.ctypes.data % 64 // 4
    aligned = room[start : start + values.size].reshape(values.shape)
    aligned[...] = values
    return aligned

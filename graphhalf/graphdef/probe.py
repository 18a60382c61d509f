"""A frozen graph in TensorFlow, with weights that can be swapped."""

from collections.abc import Collection, Iterator, Mapping, Sequence

from graphhalf.core.running import Feed
from graphhalf.core.weight import Weight
from graphhalf.errors import RunError
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import control_inputs, node_name
from graphhalf.graphdef.ir.tensors import store
from graphhalf.precision.floats import Array, Floats
from graphhalf.runtimes.tensorflow import Session, aligned
from graphhalf.support import limits


def check_affordable(graph: Graph) -> None:
    """Raises RunError for a Const that is small in the file, but too large once it is expanded."""
    for scope in graph.scopes.values():
        for constant in scope.constants():
            if constant.count > max(limits.EXPANDED_TENSOR_VALUES, constant.content_bytes):
                raise RunError(
                    f"{graph.label}: {constant.node.name} stands for {constant.count:,} "
                    "values, too many to run. Check that the graph is not damaged."
                )


class TensorFlowProbe:
    """Runs a frozen graph in TensorFlow with some of its weights replaced.

    A session accepts a feed for a Const, so most weights are replaced without reloading.
    """

    def __init__(self, graph: Graph, weights: Sequence[Weight]) -> None:
        check_affordable(graph)
        self._graph, main = graph, graph.main
        # All are fed every time, because each new set of feeds has the graph optimized again.
        self._fed = {
            weight.name: aligned(weight.values())
            for weight in weights
            if weight.name in main.nodes and not control_inputs(main.nodes[weight.name])
        }
        self._built_in: dict[str, Floats] = {}
        self._session = self._load()

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], weights: Mapping[str, Floats]
    ) -> Iterator[list[Array]]:
        built_in = {name: values for name, values in weights.items() if name not in self._fed}
        if built_in.keys() != self._built_in.keys() or any(
            values is not self._built_in[name] for name, values in built_in.items()
        ):
            self._built_in = built_in
            self._session = self._load()
        swapped = {name: aligned(values) for name, values in weights.items() if name in self._fed}
        return (self._session.run({**self._fed, **swapped, **feed}, tensors) for feed in feeds)

    def needed_by(self, outputs: Sequence[str], fed: Collection[str]) -> set[str]:
        functions = (scope for scope in self._graph.scopes.values() if scope.function is not None)
        inner = {scope.qualified(name) for scope in functions for name in scope.nodes}
        return inner | self._graph.main.ancestors(
            map(node_name, outputs), stop_at={*map(node_name, fed)}
        )

    def _load(self) -> Session:
        graph = self._graph.copy()
        for scope in graph.scopes.values():
            for name, node in scope.nodes.items():
                if (values := self._built_in.get(scope.qualified(name))) is not None:
                    store(graph, node, "float32", values.tobytes())
        return Session(graph.serialized().to_bytes())

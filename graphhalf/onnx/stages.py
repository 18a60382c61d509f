"""Running a model in stages, so that a change of a late weight need not run the early layers."""

import math
from collections.abc import Callable, Collection, Iterator, Sequence
from itertools import pairwise

import onnx_ir as ir

from graphhalf.core.running import Feed
from graphhalf.onnx.shapes import fed_inputs, infer_shapes
from graphhalf.onnx.signature import cut, needed_for
from graphhalf.onnx.values import read_by
from graphhalf.onnx.writing import loadable
from graphhalf.precision.floats import Array
from graphhalf.runtimes.onnxruntime import Session
from graphhalf.support.lazy import Spool

_STAGES = 8
_MOST_BYTES_KEPT = 2**30  # in a temporary file


class Stage:
    """A part of a model. It is loaded when it first runs."""

    def __init__(
        self, model: ir.Model, is_transposed: Callable[[str], bool], weights: Collection[str]
    ) -> None:
        """`weights` names optional inputs that are made constants while none of them is fed.

        ONNX Runtime then runs a convolution about twice as fast.
        """
        self._model, self._is_transposed = model, is_transposed
        self.inputs, self._outputs = _names(model.graph.inputs), _names(model.graph.outputs)
        self._weights = frozenset(self.inputs).intersection(weights)
        self._sessions: dict[frozenset[str], Session] = {}

    def run(self, known: Feed) -> dict[str, Array]:
        """Takes its inputs from the known values, and returns its outputs."""
        feed = {name: known[name] for name in self.inputs if name in known}
        constants = self._weights if self._weights.isdisjoint(feed) else frozenset()
        if constants not in self._sessions:
            inputs = (model := self._model.clone()).graph.inputs
            inputs[:] = [value for value in inputs if value.name not in constants]
            with loadable(model) as source:
                self._sessions[constants] = Session(source, self._is_transposed)
        results = self._sessions[constants].run(feed, self._outputs)
        return dict(zip(self._outputs, results, strict=True))


class StagedSession:
    """Runs stages in turn, and keeps their unchanged results for the last feeds."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages
        self._feeds: Sequence[Feed] = ()
        self._kept: list[list[Callable[[], dict[str, Array]]]] = []

    def run(
        self, feeds: Sequence[Feed], tensors: Sequence[str], swapped: Feed
    ) -> Iterator[list[Array]]:
        """Yields the tensors for each feed, with the `swapped` values for some optional inputs."""
        changed = (n for n, x in enumerate(self._stages) if not swapped.keys().isdisjoint(x.inputs))
        start = next(changed, 0)
        if start and feeds is not self._feeds:
            self._feeds, self._kept = feeds, self._unchanged_results(feeds)
        kept = self._kept if start else []
        for number, feed in enumerate(feeds):
            known, earlier = {**swapped, **feed}, kept[number][:start] if kept else []
            for read in earlier:
                known |= read()
            for stage in self._stages[len(earlier) :]:
                known |= stage.run(known)
            yield [known[name] for name in tensors]

    def _unchanged_results(
        self, feeds: Sequence[Feed]
    ) -> list[list[Callable[[], dict[str, Array]]]]:
        """Keeps each stage's outputs for each feed, or nothing if they are too large."""
        spool, kept = Spool(), []
        for feed in feeds:
            known, results = dict(feed), []
            for stage in self._stages[:-1]:
                results.append(stage.run(known))
                known |= results[-1]
            if len(feeds) * sum(values.nbytes for values in known.values()) > _MOST_BYTES_KEPT:
                return []
            kept.append([*map(spool.keep, results)])
        return kept


def split_into_stages(model: ir.Model, outputs: Sequence[str]) -> list[ir.Model]:
    """Returns parts that together compute the outputs, or none if the model cannot be split.

    Each part has about as many layers with a weight that can be swapped, which is an input too.
    """
    infer_shapes(model := model.clone())
    graph = model.graph
    needed, varying, nodes = needed_for(graph, outputs), set(fed_inputs(graph)), []
    for node in graph:
        if not (needed.isdisjoint(node.outputs) or varying.isdisjoint(read_by(node))):
            nodes.append(node)
            varying.update(node.outputs)
    computed = {value.name for node in nodes for value in node.outputs}
    weights = set(graph.inputs) - varying
    layers = [place for place, node in enumerate(nodes) if not weights.isdisjoint(node.inputs)]
    starts = layers[:: math.ceil(len(layers) / _STAGES) or 1][1:]
    if not (starts and computed.issuperset(outputs)):
        return []

    graph.outputs.clear()  # so that one of them can be the input of a later part
    parts = []
    for start, end in pairwise([0, *starts, len(nodes)]):
        own = dict.fromkeys(value for node in nodes[start:end] for value in node.outputs)
        read = (value for node in nodes[start:end] for value in read_by(node))
        inputs = [value for value in dict.fromkeys(read) if value in varying and value not in own]
        later = {value for node in nodes[end:] for value in read_by(node)}
        passed = [value for value in own if value in later or value.name in outputs]
        if not all(isinstance(value.type, ir.TensorType) for value in (*inputs, *passed)):
            return []
        parts.append(part := cut(model, "", _names(inputs), _names(passed)))
        for value in fed_inputs(part.graph):
            if value.name in computed:
                value.shape = None  # what a model declares can be wrong, and would be enforced
    return parts


def _names(values: Sequence[ir.Value]) -> list[str]:
    return [value.name or "" for value in values]

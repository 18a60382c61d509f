"""A TensorFlow model as a source. Converting and slimming are imported only if they are needed."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace

from graphhalf.core.file_kinds import ONNX_FILE, FileKind
from graphhalf.core.model import Model, Reference
from graphhalf.core.signature import RequestedSignature, Signature
from graphhalf.errors import UsageError
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import node_name
from graphhalf.graphdef.model import GraphDefModel
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.reference import Unfrozen, set_up_reference
from graphhalf.graphdef.rewrites.pruning import pruned
from graphhalf.graphdef.shapes.folding import constant_named
from graphhalf.graphdef.signature import (
    checked_names,
    describe_input,
    likely_inputs,
    likely_outputs,
    plain_name,
    resolve_signature,
)
from graphhalf.precision.floats import Array
from graphhalf.sources.source import Outline, Prepared, Source
from graphhalf.support.progress import Progress
from graphhalf.support.text import listed


@dataclass(frozen=True, kw_only=True)
class TensorFlowSource(Source):
    """A frozen graph, with the model that it was frozen from."""

    model: GraphDefModel
    unfrozen: Unfrozen | None

    def prepare(
        self, target: FileKind, progress: Progress, *, may_edit_in_place: bool = False
    ) -> Prepared:
        graph, named, slim = self.model.graph, self.preparation.named, self.preparation.slim
        if self.preparation.prune or (slim and named.inputs):
            signature = resolve_signature(graph.main, named)
            inputs = checked_names(self.label, "--inputs", named.inputs, graph.main.nodes)
            cut = [x for x in signature.inputs if x.name in inputs or named.shapes]
            needed = [*signature.outputs, *self.model.deployment.constants_read(graph.main)]
            graph = pruned(graph, needed, cut)
        if target is ONNX_FILE:
            return self._converted(graph, progress)
        model = self._as_graph(graph)
        if slim:
            return Prepared(model, is_rewritten=True, notes=tuple(self._notes_on_pruning()))
        return Prepared(model, is_rewritten=self.format.needs_freezing)

    def reference(self, known: Signature | None) -> Reference:
        return set_up_reference(self.model, self.unfrozen, self.preparation.named, known)

    def outline(self) -> Outline:
        main, scopes = self.model.graph.main, self.model.graph.scopes.values()
        inputs = tuple(describe_input(main, name) for name in likely_inputs(main))
        constants = (constant for scope in scopes for constant in scope.constants())
        default = self.repaired(self.model.graph, Deployment())
        return Outline(
            Counter(node.op for scope in scopes for node in scope.node_list),
            Signature(inputs, self.declared_outputs or tuple(likely_outputs(main))),
            [(each.dtype, each.stored_bytes) for each in constants if each.dtype != "float32"],
            default,
            tuple(importer.missing_ops(default.graph.main)),
        )

    def tensor(self, name: str) -> Array:
        return constant_named(self.model.graph, plain_name(name))

    def repaired(self, graph: Graph, deployment: Deployment) -> GraphDefModel:
        """A graph that was frozen here is rewritten for OpenCV. A user's own keeps its nodes."""
        if self.format.needs_freezing and self.preparation.repair and not deployment.own_text_graph:
            from graphhalf.graphdef.opencv.repairs import repair_frozen_graph

            signature = resolve_signature(graph.main, self._named_or_declared)
            names = [node_name(name) for name in (*signature.outputs, *signature.input_names)]
            repair_frozen_graph(
                graph := graph.copy(),
                names,
                is_standalone=deployment.standalone,
                with_newer=not self.preparation.skip_newer_repairs,
            )
            deployment = replace(deployment, is_frozen_here=True)
        return GraphDefModel(graph, deployment)

    @property
    def declared_outputs(self) -> tuple[str, ...]:
        """The outputs that a SavedModel's signature or a Keras model names."""
        return self.unfrozen.outputs if self.unfrozen else ()

    @property
    def _named_or_declared(self) -> RequestedSignature:
        named = self.preparation.named
        return replace(named, outputs=named.outputs or self.declared_outputs)

    def _converted(self, graph: Graph, progress: Progress) -> Prepared:
        from graphhalf.export.model import export

        progress("Converting to ONNX", 0, 1)
        signature = resolve_signature(graph.main, self._named_or_declared)
        preparation = self.preparation
        model, repairs = export(graph, signature, preparation.repair, preparation.onnx_repairs)
        if preparation.slim:
            model = model.slimmed(preparation.keep)
        return Prepared(model, True, tuple(self._notes_on_pruning()), tuple(repairs))

    def _as_graph(self, graph: Graph) -> Model:
        preparation, own = self.preparation, self.model.deployment.own_text_graph
        nodes = {*graph.main.nodes, *(own.graph.main.nodes if own else ())}
        named = checked_names(self.label, "--outputs", preparation.named.outputs, nodes)
        fetched = frozenset(map(node_name, named))
        deployment = Deployment(preparation.standalone, own, fetched, keep=preparation.keep)
        model = self.repaired(graph, deployment)
        if not preparation.slim:
            return model
        from graphhalf.graphdef.slimming import slimmed

        main = model.graph.main
        outputs = [name for name in named if node_name(name) in main.nodes]
        outputs = [*(outputs or self.declared_outputs or likely_outputs(main))]
        if not (outputs or own):
            raise UsageError(f"{self.label}: --slim found no output. Name one with --outputs.")
        slim = slimmed(model.graph, outputs, model.deployment, preparation.slim_for_levels)
        return GraphDefModel(*slim)

    def _notes_on_pruning(self) -> Iterator[str]:
        if self.model.deployment.own_text_graph:  # which names its own outputs
            return
        main, named = self.model.graph.main, self._named_or_declared
        if not (outputs := checked_names(self.label, "--outputs", named.outputs, main.nodes)):
            outputs = likely_outputs(main, named.inputs)
            yield f"Its outputs are {listed(outputs, 8)}. --outputs chooses others."
        needed = main.ancestors(map(node_name, outputs), stop_at=map(node_name, named.inputs))
        if unused := [node.name for node in main.with_op("Placeholder") if node.name not in needed]:
            yield f"The outputs do not need {listed(unused)}, which can no longer be fed."

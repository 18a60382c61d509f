"""From a path and the options to a model. Freezing and ONNX are imported only if needed."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from graphhalf.core.model import Model, Reference
from graphhalf.core.signature import NamedEnds, Signature
from graphhalf.errors import UsageError
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.inference import checked_values, for_inference
from graphhalf.graphdef.model import GraphDefModel
from graphhalf.graphdef.opencv.deployment import Deployment, read_text_graph
from graphhalf.graphdef.reading import read_binary
from graphhalf.graphdef.reference import Unfrozen, set_up_reference, with_inputs_set
from graphhalf.graphdef.rewrites.pruning import pruned
from graphhalf.graphdef.scopes import node_name
from graphhalf.graphdef.signature import checked_names, likely_outputs, resolve_signature
from graphhalf.graphdef.text_reading import read_text
from graphhalf.graphdef.validation import check_complete, check_consistent
from graphhalf.graphdef.weights import check_frozen
from graphhalf.jobs import usage
from graphhalf.jobs.formats import Format, identify
from graphhalf.jobs.replay import Recipe
from graphhalf.options import VerifyOptions
from graphhalf.support.optional import require
from graphhalf.support.progress import Progress, no_progress

if TYPE_CHECKING:
    from graphhalf.jobs.onnx_input import OnnxOriginal


@dataclass(frozen=True)
class Original:
    """A TensorFlow model."""

    model: GraphDefModel
    format: Format
    size: int
    """Of a model that had to be frozen: that of its frozen graph."""
    ends: NamedEnds
    unfrozen: Unfrozen | None
    warnings: tuple[str, ...] = ()

    @property
    def label(self) -> str:
        return self.model.graph.label

    def reference(self, known: Signature | None) -> Reference:
        return set_up_reference(self.model, self.unfrozen, self.ends, known)

    def for_opencv(self, deployment: Deployment, graph: Graph | None = None) -> GraphDefModel:
        """A graph that was frozen here is respelled. A user's own keeps the shape that it has."""
        graph = graph or self.model.graph
        if not self.format.is_frozen_graph and not deployment.own_text_graph:
            from graphhalf.graphdef.opencv.spelling import spell_frozen_graph

            ends = resolve_signature(graph.main, self.ends_or_declared)
            names = [node_name(name) for name in (*ends.outputs, *ends.input_names)]
            spell_frozen_graph(graph := graph.copy(), names, is_standalone=deployment.standalone)
            deployment = replace(deployment, is_frozen_here=True)
        return GraphDefModel(graph, deployment)

    @property
    def ends_or_declared(self) -> NamedEnds:
        declared = self.unfrozen.outputs if self.unfrozen else ()
        return replace(self.ends, outputs=self.ends.outputs or declared)


class Opened(Protocol):
    """An original of any format."""

    @property
    def label(self) -> str: ...
    @property
    def format(self) -> Format: ...
    @property
    def size(self) -> int: ...
    @property
    def model(self) -> Model: ...
    @property
    def warnings(self) -> tuple[str, ...]: ...
    def reference(self, known: Signature | None) -> Reference: ...


def open_onnx(path: Path, options: VerifyOptions, *, prune: bool) -> "OnnxOriginal":
    usage.check_input(options, path, Format.ONNX)
    from graphhalf.jobs import onnx_input

    return onnx_input.open_onnx(path, _ends(options), prune=prune)


def open_model(
    path: Path,
    options: VerifyOptions,
    progress: Progress = no_progress,
    prefers_keras_3: bool = False,
) -> Original:
    format = identify(path)
    usage.check_input(options, path, format)
    if format.is_frozen_graph:
        graph = read_binary(path) if format == Format.BINARY_GRAPH else read_text(path)
        check_complete(graph, is_for_text_graph=bool(options.config))
        return original_of(graph, options, format, path)

    from graphhalf.graphdef.freezing import from_keras, from_session, keras_files, tidying

    progress("Freezing", 0, 1)
    require("tensorflow", f"Freezing a {format.value}")
    if format == Format.KERAS:
        model = keras_files.load_model(path, prefers_keras_3)
        source = from_keras.freeze_keras(model, str(path), options.input_shapes)
    elif format == Format.SAVED_MODEL:
        source = from_session.freeze_saved_model(path, options.signature)
    else:
        source = from_session.freeze_checkpoint(path, _ends(options))
    graph, unfrozen = tidying.finish_freezing(*source, _ends(options))
    return original_of(graph, options, format, unfrozen=unfrozen)


def open_keras(model: object, options: VerifyOptions, progress: Progress) -> Original:
    """A model in memory, which is left as it is."""
    from graphhalf.graphdef.freezing import from_keras, tidying

    usage.check_input(options, label := from_keras.label_of(model), Format.KERAS)
    progress("Freezing", 0, 1)
    source = from_keras.freeze_keras(model, label, options.input_shapes)
    graph, unfrozen = tidying.finish_freezing(*source, _ends(options))
    return original_of(graph, options, Format.KERAS, unfrozen=unfrozen)


def original_of(
    graph: Graph,
    options: VerifyOptions,
    format: Format = Format.BINARY_GRAPH,
    path: Path | None = None,
    unfrozen: Unfrozen | None = None,
) -> Original:
    check_consistent(graph)
    check_frozen(graph)
    size = path.stat().st_size if path else graph.serialized().size
    if options.set_inputs and unfrozen is None:
        values = checked_values(graph.main, options.set_inputs)
        outputs = resolve_signature(graph.main, NamedEnds(outputs=options.outputs)).outputs
        unfrozen, path = with_inputs_set(graph, outputs, values), None
        graph = for_inference(graph, values, outputs)
    own = read_text_graph(Path(options.config), graph.main) if options.config else None
    binary = path if format == Format.BINARY_GRAPH else None
    model = GraphDefModel(graph, Deployment(own_text_graph=own), binary)
    return Original(model, format, size, _ends(options), unfrozen)


def model_to_shrink(
    original: Original, target: Format, recipe: Recipe, progress: Progress
) -> Model:
    """The original, pruned and converted as the options ask."""
    options, respell = recipe.options, recipe.respell
    graph, ends, deployment = original.model.graph, original.ends, original.model.deployment
    if options.prune or (options.slim and ends.inputs):
        signature = resolve_signature(graph.main, ends)
        named = checked_names(graph.label, "--inputs", ends.inputs, graph.main.nodes)
        cut = [x for x in signature.inputs if x.name in named or ends.shapes]
        graph = pruned(graph, [*signature.outputs, *deployment.constants_read(graph.main)], cut)
    if target == Format.ONNX:
        from graphhalf.export.model import export

        progress("Converting to ONNX", 0, 1)
        signature = resolve_signature(graph.main, original.ends_or_declared)
        exported = export(graph, signature, respell)
        return exported.slimmed(recipe.keep) if options.slim else exported

    own = deployment.own_text_graph
    nodes = {*graph.main.nodes, *(own.graph.main.nodes if own else ())}
    named = checked_names(graph.label, "--outputs", ends.outputs, nodes)
    deployment = Deployment(
        options.standalone, own, frozenset(map(node_name, named)), keep=recipe.keep
    )
    model = original.for_opencv(deployment, graph) if respell else GraphDefModel(graph, deployment)
    if not options.slim:
        return model
    from graphhalf.graphdef.slimming import slimmed

    outputs = [name for name in named if node_name(name) in model.graph.main.nodes]
    declared = original.unfrozen.outputs if original.unfrozen else ()
    outputs = [*(outputs or declared or likely_outputs(model.graph.main))]
    if not (outputs or own):
        raise UsageError(f"{graph.label}: --slim found no output. Name one with --outputs.")
    return GraphDefModel(*slimmed(model.graph, outputs, model.deployment, recipe.slim_for_levels))


def _ends(options: VerifyOptions) -> NamedEnds:
    return NamedEnds(options.inputs, options.outputs, options.input_shapes, options.set_inputs)

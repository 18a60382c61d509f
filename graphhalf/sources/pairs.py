"""Opening a shrunk file together with its original, so that the two can be compared."""

from collections.abc import Callable, Iterable
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from graphhalf.core import text_graphs
from graphhalf.core.model import Model, Reference
from graphhalf.core.preparation import Preparation
from graphhalf.core.running import ModelFile
from graphhalf.core.signature import RequestedSignature, Signature
from graphhalf.errors import InputError
from graphhalf.graphdef.ir.scopes import Scope, node_name
from graphhalf.graphdef.model import GraphDefModel
from graphhalf.graphdef.opencv.compatibility import findings_of
from graphhalf.graphdef.opencv.deployment import read_text_graph
from graphhalf.graphdef.probe import check_affordable
from graphhalf.graphdef.signature import describe_input, likely_outputs, resolve_signature
from graphhalf.results import Input
from graphhalf.sources.detect import Format
from graphhalf.sources.inputs import ModelInput
from graphhalf.sources.tensorflow import TensorFlowSource
from graphhalf.sources.tensorflow_opening import open_tensorflow
from graphhalf.support import optional
from graphhalf.support.progress import Progress

if TYPE_CHECKING:
    from graphhalf.onnx.model import OnnxModel


class Pair(NamedTuple):
    """An original and a shrunk model that was made from it."""

    original: Reference
    shrunk: Model
    file: ModelFile
    in_float32: Callable[[], Model | None]
    """Makes the shrunk model again, with its weights left in float32, if that is possible."""


def open_pair(
    original: ModelInput,
    small: ModelInput,
    preparation: Preparation,
    scratch: Path,
    progress: Progress,
) -> Pair:
    """`scratch` is a folder for any file that a runtime needs."""
    if small.format.needs_freezing:
        raise InputError(
            f"{small.label} is a {small.format.value}. Name the original first, and then the "
            ".pb or .onnx."
        )
    if small.format == Format.ONNX:
        optional.check_installed("onnx_ir", purpose="Checking an ONNX model")
    elif original.format == Format.ONNX:
        raise InputError(
            f"{small.label} is not ONNX, as {original.label} is. Name the original first."
        )
    if original.format == Format.ONNX:
        return _onnx_pair(original.model, small.model, preparation)
    source = open_tensorflow(original.model, original.format, original.label, preparation, progress)
    if small.format == Format.ONNX:
        return _converted_pair(source, small.model)
    return _graph_pair(source, small, scratch)


def _onnx_pair(original: Path, small: Path, preparation: Preparation) -> Pair:
    """If the small model was pruned, the original is cut in the same way."""
    from graphhalf.sources.onnx import open_onnx

    shrunk, source = open_onnx(small, preparation), open_onnx(original, Preparation())
    cut, whole = shrunk.signature, source.signature
    is_cut = (cut.input_names, cut.outputs) != (whole.input_names, whole.outputs)
    if is_cut or preparation.named.shapes:
        named = replace(preparation.named, inputs=cut.input_names, outputs=cut.outputs)
        source = open_onnx(original, Preparation(named=named, prune=is_cut))
    reference = _at_sizes_of(shrunk.signature.inputs, source.reference(None))
    return Pair(reference, shrunk.model, _onnx_file(small, shrunk.model), lambda: source.model)


def _converted_pair(source: TensorFlowSource, small: Path) -> Pair:
    from graphhalf.export.model import as_exported, export, signature_in
    from graphhalf.onnx.reading import read_onnx

    model, graph = as_exported(read_onnx(small)), source.model.graph
    signature = signature_in(graph, model, str(small))

    def convert_again() -> Model | None:  # the conversion is repeatable
        return export(graph, signature)[0] if optional.is_installed("tf2onnx") else None

    reference = _at_sizes_of(signature.inputs, source.reference(signature))
    return Pair(reference, model, _onnx_file(small, model), convert_again)


def _onnx_file(path: Path, model: "OnnxModel") -> ModelFile:
    from graphhalf.onnx.opencv.compatibility import compatibility_of

    compatibility = compatibility_of(model.model, model.channels_first)
    return ModelFile(path, None, replace(model.hints, compatibility=compatibility))


def _at_sizes_of(inputs: Iterable[Input], reference: Reference) -> Reference:
    """Fixes the sizes that are open in the original, where `inputs` of the small model fix them."""
    shapes = {tensor.name: tensor.shape for tensor in inputs}

    def fixed(tensor: Input) -> Input:
        shape = shapes.get(tensor.name)
        if shape is None or (tensor.shape is not None and len(shape) != len(tensor.shape)):
            return tensor
        pairs = zip(tensor.shape or shape, shape, strict=True)
        return replace(tensor, shape=tuple(own or other for own, other in pairs))

    signature = replace(reference.signature, inputs=(*map(fixed, reference.signature.inputs),))
    return replace(reference, signature=signature)


def _graph_pair(source: TensorFlowSource, small: ModelInput, scratch: Path) -> Pair:
    graph = open_tensorflow(small.model, small.format, small.label, Preparation()).model.graph
    check_affordable(graph)
    deployment, is_binary = source.model.deployment, small.format == Format.BINARY_GRAPH
    model = GraphDefModel(graph, deployment, small.model if is_binary else None)
    file = model.file(scratch, _text_graph_of(small.model, source.preparation.text_graph))
    with suppress(InputError):  # OpenCV will refuse such a text graph, which fails the check
        text = read_text_graph(file.text_graph, graph.main).graph.main if file.text_graph else None
        compatibility = findings_of(graph.main, text).as_compatibility()
        file = file._replace(hints=replace(file.hints, compatibility=compatibility))
    inputs = (describe_input(graph.main, node.name) for node in graph.main.with_op("Placeholder"))
    reference = _at_sizes_of(inputs, source.reference(_signature_if_pruned(source, graph.main)))
    return Pair(reference, model, file, lambda: source.repaired(source.model.graph, deployment))


def _text_graph_of(small: Path, own: Path | None) -> Path | None:
    """The text graph that graphhalf wrote beside the model, or else the user's."""
    if text_graphs.is_ours(ours := text_graphs.path_beside(small)):
        return ours
    beside = small.with_suffix(".pbtxt")
    is_users = beside != small and beside.is_file() and not text_graphs.is_ours(beside)
    return own or (beside if is_users else None)


def _signature_if_pruned(source: TensorFlowSource, small: Scope) -> Signature | None:
    main, outputs = source.model.graph.main, likely_outputs(small)
    whole = source.declared_outputs or likely_outputs(main)
    is_whole = small.nodes.keys() >= {*map(node_name, whole)}
    if is_whole or not outputs or not main.nodes.keys() >= {*map(node_name, outputs)}:
        return None
    signature = resolve_signature(small, RequestedSignature(outputs=outputs))
    return signature if main.nodes.keys() >= {*signature.input_names} else None

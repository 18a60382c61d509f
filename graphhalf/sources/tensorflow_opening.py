"""Reading a TensorFlow model of any format as a frozen graph."""

from pathlib import Path
from typing import Any

from graphhalf.core.preparation import Preparation
from graphhalf.core.signature import RequestedSignature
from graphhalf.graphdef.inference import checked_values, for_inference
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.reading import from_bytes, read_binary
from graphhalf.graphdef.ir.text_reading import read_text
from graphhalf.graphdef.ir.validation import check_complete, check_consistent
from graphhalf.graphdef.model import GraphDefModel
from graphhalf.graphdef.opencv.deployment import Deployment, read_text_graph
from graphhalf.graphdef.reference import Unfrozen, with_inputs_set
from graphhalf.graphdef.signature import resolve_signature
from graphhalf.graphdef.weights.finding import check_frozen
from graphhalf.sources.detect import Format
from graphhalf.sources.tensorflow import TensorFlowSource
from graphhalf.support.optional import require
from graphhalf.support.progress import Progress, no_progress


def open_tensorflow(
    model: Any,
    format: Format,
    label: str,
    preparation: Preparation,
    progress: Progress = no_progress,
) -> TensorFlowSource:
    """Reads or freezes a TensorFlow model, checks it, and builds in the values of `--set-input`.

    `model` is a path, or a Keras model or a GraphDef in memory, which is not changed.
    """
    named, config, unfrozen, path = preparation.named, preparation.text_graph, None, None
    if format.needs_freezing:
        progress("Freezing", 0, 1)
        graph, unfrozen = _freeze(model, format, label, preparation)
    elif isinstance(model, Path):
        path = model
        graph = read_binary(path) if format == Format.BINARY_GRAPH else read_text(path)
        check_complete(graph, is_for_text_graph=bool(config))
    else:
        graph = from_bytes(label, model.SerializeToString())
    check_consistent(graph)
    check_frozen(graph)
    size = path.stat().st_size if path else graph.serialized().size

    if named.values and unfrozen is None:
        values = checked_values(graph.main, named.values)
        outputs = resolve_signature(graph.main, RequestedSignature(outputs=named.outputs)).outputs
        unfrozen, path = with_inputs_set(graph, outputs, values), None
        graph = for_inference(graph, values, outputs)
    deployment = Deployment(own_text_graph=read_text_graph(config, graph.main) if config else None)
    return TensorFlowSource(
        label=graph.label,
        format=format,
        model=GraphDefModel(graph, deployment, path if format == Format.BINARY_GRAPH else None),
        size=size,
        preparation=preparation,
        unfrozen=unfrozen,
    )


def _freeze(
    model: Any, format: Format, label: str, preparation: Preparation
) -> tuple[Graph, Unfrozen]:
    from graphhalf.graphdef.freezing import finishing, from_keras, from_session, keras_files

    require("tensorflow", f"Freezing a {format.value}")
    if format == Format.KERAS:
        if isinstance(model, Path):
            model = keras_files.load_model(model, preparation.prefers_keras_3)
        frozen = from_keras.freeze_keras(model, label, preparation.named.shapes)
    elif format == Format.SAVED_MODEL:
        frozen = from_session.freeze_saved_model(model, preparation.signature_key)
    else:
        frozen = from_session.freeze_checkpoint(model, preparation.named)
    return finishing.finish_freezing(*frozen, preparation.named)

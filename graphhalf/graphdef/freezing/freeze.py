"""Turning a SavedModel, a Keras file or a checkpoint into a frozen graph."""

from pathlib import Path
from typing import NamedTuple

from graphhalf.core.running import Call
from graphhalf.graphdef.freezing import sources
from graphhalf.graphdef.freezing.tidying import tidy
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.signature import resolve_signature
from graphhalf.jobs.formats import Format
from graphhalf.options import VerifyOptions
from graphhalf.support.optional import require


class Frozen(NamedTuple):
    graph: Graph
    outputs: tuple[str, ...]
    call: Call
    """Runs the model as it was before freezing."""


def freeze(path: Path, format: Format, options: VerifyOptions) -> Frozen:
    require("tensorflow", f"Freezing a {format.value}")
    if format == Format.KERAS:
        source = sources.from_keras(path)
    elif format == Format.SAVED_MODEL:
        source = sources.from_saved_model(path, options.signature)
    else:
        source = sources.from_checkpoint(path, options.inputs, options.outputs)

    outputs = options.outputs or source.outputs
    signature = resolve_signature(source.graph.main, options.inputs, outputs, options.input_shapes)
    declared = tuple(name for name in source.outputs if name in signature.outputs)
    return Frozen(tidy(source.graph, signature), declared, source.call)

"""Turning a SavedModel, a Keras file or a checkpoint into a frozen graph."""

from pathlib import Path
from typing import NamedTuple

from graphhalf.convert import sources
from graphhalf.convert.tidying import tidy
from graphhalf.formats import Format
from graphhalf.graph.graph import Graph
from graphhalf.graph.scopes import Scope
from graphhalf.graph.signature import resolve_signature
from graphhalf.optional import require
from graphhalf.options import VerifyOptions
from graphhalf.runtimes.base import Call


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
    signature = resolve_signature(
        Scope(source.graph), options.inputs, outputs, options.input_shapes
    )
    declared = tuple(name for name in source.outputs if name in signature.outputs)
    return Frozen(tidy(source.graph, signature), declared, source.call)

"""Opening any TensorFlow model as a frozen graph."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

from graphhalf.errors import InputError
from graphhalf.formats import Format, identify
from graphhalf.graph.finding import check_frozen
from graphhalf.graph.graph import Graph
from graphhalf.graph.reading import read_binary, read_text
from graphhalf.graph.scopes import Scope, scopes_of
from graphhalf.graph.validation import check_consistent
from graphhalf.options import VerifyOptions
from graphhalf.progress import Progress, no_progress
from graphhalf.runtimes.base import Call


@dataclass(frozen=True)
class Model:
    graph: Graph
    format: Format = Format.BINARY_GRAPH
    path: Path | None = None
    outputs: tuple[str, ...] = ()
    """Those that its format declares."""
    call_unfrozen: Call | None = None
    """Runs the model as it was before freezing, so that the freezing gets checked too."""

    @cached_property
    def scopes(self) -> dict[str, Scope]:
        return scopes_of(self.graph)

    @property
    def main(self) -> Scope:
        return self.scopes[""]

    @property
    def size(self) -> int:
        if self.path and self.format.is_frozen_graph:
            return self.path.stat().st_size
        return self.graph.serialized().size

    def binary_file(self, scratch: Path) -> Path:
        """Its own file if a runtime can load that, else one written to the folder `scratch`."""
        if self.path and self.format == Format.BINARY_GRAPH:
            return self.path
        with (scratch / "model.pb").open("wb") as stream:
            self.graph.serialized().write(stream)
        return scratch / "model.pb"

    def checked(self) -> "Model":
        check_consistent(self.scopes.values())
        check_frozen(self.scopes)
        return self


def open_model(path: Path, options: VerifyOptions, progress: Progress = no_progress) -> Model:
    format = identify(path)
    if format != Format.SAVED_MODEL:
        options.refuse(["signature"], f"is for a SavedModel, and {path} is a {format.value}")
    if format == Format.ONNX:
        raise InputError(
            f"{path} is an ONNX model. Name the TensorFlow model that it was made from."
        )
    if format.is_frozen_graph:
        graph = read_binary(path) if format == Format.BINARY_GRAPH else read_text(path)
        return Model(graph, format, path).checked()

    from graphhalf.convert.freezing import freeze

    progress("Freezing", 0, 1)
    frozen = freeze(path, format, options)
    return Model(frozen.graph, format, path, frozen.outputs, frozen.call).checked()

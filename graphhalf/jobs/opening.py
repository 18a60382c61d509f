"""Opening any TensorFlow model as a frozen graph."""

from dataclasses import dataclass
from pathlib import Path

from graphhalf.core.running import Call
from graphhalf.errors import InputError
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.reading import read_binary, read_text
from graphhalf.graphdef.scopes import Scope
from graphhalf.graphdef.validation import check_consistent
from graphhalf.graphdef.weights import check_frozen
from graphhalf.jobs.formats import Format, identify
from graphhalf.options import VerifyOptions
from graphhalf.support.progress import Progress, no_progress


@dataclass(frozen=True)
class Model:
    graph: Graph
    format: Format = Format.BINARY_GRAPH
    path: Path | None = None
    outputs: tuple[str, ...] = ()
    """Those that its format declares."""
    call_unfrozen: Call | None = None
    """Runs the model as it was before freezing, so that the freezing gets checked too."""

    @property
    def scopes(self) -> dict[str, Scope]:
        return self.graph.scopes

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

    from graphhalf.graphdef.freezing.freeze import freeze

    progress("Freezing", 0, 1)
    frozen = freeze(path, format, options)
    return Model(frozen.graph, format, path, frozen.outputs, frozen.call).checked()

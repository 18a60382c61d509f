"""A model that the user has named, before it is opened."""

from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from graphhalf.checkpoint.locating import checkpoint_files
from graphhalf.core.file_kinds import GRAPH_FILE, ONNX_FILE, FileKind
from graphhalf.core.preparation import Preparation
from graphhalf.errors import UsageError
from graphhalf.sources.detect import Format, identify
from graphhalf.sources.source import Source
from graphhalf.sources.tensorflow_opening import open_tensorflow
from graphhalf.support import optional
from graphhalf.support.files import as_path, files_under
from graphhalf.support.progress import Progress, no_progress

_OTHER_FORMATS = (".pbtxt", ".tflite", ".keras", ".h5", ".meta")
_OF_A_SAVED_MODEL = ("saved_model.pb", "saved_model.pbtxt", "fingerprint.pb", "keras_metadata.pb")


@dataclass(frozen=True)
class ModelInput:
    """A path, or a Keras model or a GraphDef in memory."""

    model: Any
    format: Format
    label: str

    @classmethod
    def at(cls, path: object, argument: str) -> "ModelInput":
        """The model at a path. `argument` names that path in an error."""
        return cls(path := as_path(path, argument), identify(path), str(path))

    @classmethod
    def of(cls, model: Any, argument: str) -> "ModelInput":
        """A model of Keras 2 or 3, neither of which is imported to tell, or else one at a path."""
        if any("keras" in x.__module__ and x.__name__ == "Model" for x in type(model).__mro__):
            return cls(model, Format.KERAS, f"The Keras model {model.name}")
        return cls.at(model, argument)

    @classmethod
    def of_graph(cls, graph_def: object) -> "ModelInput":
        """A GraphDef in memory."""
        if (kind := type(graph_def).__name__) != "GraphDef":
            raise UsageError(f"graph_def is a GraphDef, not a {kind}. See shrink().")
        return cls(graph_def, Format.BINARY_GRAPH, "The graph")

    def files(self) -> Iterator[Path]:
        """The files that belong to the model, as far as that is known without opening it."""
        if not isinstance(path := self.model, Path):
            return
        yield path
        if self.format == Format.SAVED_MODEL:
            folder = path if path.is_dir() else path.parent
            yield from (folder / name for name in _OF_A_SAVED_MODEL)
            for part in ("variables", "assets", "assets.extra"):
                yield from files_under(folder / part)
        elif self.format.is_checkpoint:
            yield from checkpoint_files(path)

    def unusable_options(self) -> Iterator[tuple[list[str], str]]:
        """The names of the options that do not apply to this format, with the reason."""
        if self.format == Format.ONNX:
            yield ["config", "set_inputs"], f"is for TensorFlow's models, and {self.label} is ONNX"
        if self.format != Format.SAVED_MODEL:
            yield ["signature"], f"is for a SavedModel, and {self.label} is a {self.format.value}"

    def target_for(self, output: Path | None) -> FileKind:
        """The kind of file to write, which the output's suffix chooses."""
        if output is None:
            return self.format.own_kind
        if (suffix := output.suffix.lower()) in _OTHER_FORMATS:
            raise UsageError(f"--output {output}: graphhalf writes a binary .pb, or an .onnx file.")
        if self.format == Format.ONNX and suffix != ONNX_FILE.suffix:
            raise UsageError(
                f"{self.label} is an ONNX model, so give --output a name that ends in .onnx."
            )
        return ONNX_FILE if suffix == ONNX_FILE.suffix else GRAPH_FILE

    def may_be_rewritten_for(self, target: FileKind) -> bool:
        """Returns False for a frozen graph that stays one, since only its weights change."""
        return self.format.needs_freezing or target is ONNX_FILE

    def check_installed(self, target: FileKind) -> None:
        """Fails before any work is done if writing that kind of file needs a missing package."""
        if target is ONNX_FILE:
            converters = [] if self.format == Format.ONNX else ["tensorflow", "tf2onnx"]
            optional.check_installed(*converters, "onnx_ir", purpose="Writing ONNX")

    def open(self, preparation: Preparation, progress: Progress = no_progress) -> Source:
        """Reads the model, and freezes it if it has variables."""
        if self.format != Format.ONNX:
            return open_tensorflow(self.model, self.format, self.label, preparation, progress)
        optional.check_installed("onnx_ir", purpose="Reading an ONNX model")
        from graphhalf.sources.onnx import open_onnx

        return open_onnx(self.model, preparation, progress)

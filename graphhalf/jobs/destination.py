"""The files that the main job writes. All are drafts until they are committed together."""

import io
import json
import zlib
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path

from graphhalf.core.model import Built
from graphhalf.core.running import ModelFile
from graphhalf.errors import OutputError, UsageError
from graphhalf.graphdef.opencv import text_file
from graphhalf.jobs.formats import Format
from graphhalf.jobs.ledger import Ledger
from graphhalf.options import ShrinkOptions
from graphhalf.support.files import scratch_folder
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.staging import Staging, alone_in

_OTHER_FORMATS = (".pbtxt", ".tflite", ".keras", ".h5", ".meta")


class Destination:
    def __init__(self, ledger: Ledger, output: Path | None, options: ShrinkOptions) -> None:
        self.output, self.is_real = output, output is not None and not options.dry_run
        is_onnx = (
            output.suffix.lower() == ".onnx" if output else ledger.source_format == Format.ONNX
        )
        self.format = Format.ONNX if is_onnx else Format.BINARY_GRAPH
        self._config = Path(options.config) if options.config else None

        written = {"--output": output, "--save-plan": options.save_plan, "--report": options.report}
        for flag, path in ((flag, Path(path)) for flag, path in written.items() if path):
            ledger.claim(flag, path)
        if output and output.suffix.lower() in _OTHER_FORMATS:
            raise UsageError(f"--output {output}: graphhalf writes a binary .pb, or an .onnx file.")
        self._beside = None
        if output and not is_onnx:
            self._beside = text_file.path_beside(output, ledger.user_of)
        self._cleanup, self._staging = ExitStack(), Staging()
        self._staged: Built | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
        self._staging.discard()
        self._cleanup.close()

    def text_graph(self, built: Built) -> Path | None:
        """The text graph that OpenCV is to load with the model: a new one, or the user's."""
        return self._beside if built.text_graph is not None else self._config

    def opencv_line(self, built: Built) -> str | None:
        if self.output is None:
            return None
        paths = filter(None, (self.output, self.text_graph(built)))
        arguments = ", ".join(json.dumps(str(path), ensure_ascii=False) for path in paths)
        return f"net = cv2.dnn.{built.loading.kind.opencv_reader}({arguments})"

    def warnings(self, built: Built) -> list[str]:
        usual = self.output.with_suffix(".pbtxt") if self.output else None
        if built.text_graph is None or usual is None or self._beside == usual:
            return []
        whose = "another model's" if text_file.is_ours(usual) else "not graphhalf's to replace"
        return [f"{usual} is {whose}, so the text graph is {self._beside}."]

    def bytes_of(self, built: Built, zipped: bool) -> int:
        """Of the model and of any text graph that is written with it, each zipped by itself."""
        text = built.text_graph and text_file.addressed_to(self.output or Path(), built.text_graph)
        if not zipped:
            return built.size + len(text or b"")
        built.write(stream := io.BytesIO(), no_progress)
        return sum(len(zlib.compress(data)) for data in (stream.getbuffer(), text) if data)

    def stage(self, built: Built, progress: Progress) -> ModelFile:
        """Writes the drafts: beside the output, or in a dry run to a scratch folder."""
        self._staging.discard()
        self._staged, config, model, text = built, self._config, self.output, self._beside
        if not self.is_real or model is None:
            scratch = self._cleanup.enter_context(scratch_folder())
            model, text = scratch / f"small{built.loading.kind.suffix}", scratch / "small.pbtxt"
        if built.text_graph is not None and text:
            with self._staging.open(text) as stream:
                stream.write(text_file.addressed_to(model, built.text_graph))
            config = self._staging.draft_of(text)
        with self._staging.open(model) as stream:
            built.write(stream, progress)
        return ModelFile(self._staging.draft_of(model), config, built.loading)

    def commit(self, built: Built | None, texts: Mapping[Path, str], progress: Progress) -> None:
        """Writes those texts, and the model if one is given."""
        if built is None:
            self._staging.discard()
        elif self._staged is not built:
            self.stage(built, progress)
        for path, text in texts.items():
            with self._staging.open(path) as stream:
                stream.write(text.encode(errors="backslashreplace"))
        if not (built and self.output and self._beside):
            self._staging.commit(self.output)
            return
        with alone_in(self.output.parent):
            if built.text_graph and not text_file.is_free_for(self.output, self._beside):
                raise OutputError(f"Another run has just written {self._beside}. Run this again.")
            # A text graph of an earlier run would describe another model.
            is_stale = not built.text_graph and text_file.belongs_to(self.output, self._beside)
            self._staging.commit(self.output, removed=[self._beside] * is_stale)

"""The files that the main job writes, and the care not to overwrite any that it reads."""

import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

from graphhalf.core.model import Built
from graphhalf.core.running import ModelFile
from graphhalf.errors import UsageError
from graphhalf.graphdef.opencv import text_file
from graphhalf.jobs.formats import Format
from graphhalf.options import ShrinkOptions
from graphhalf.support.files import Staging, check_writable, explain_write_errors, same_file
from graphhalf.support.progress import Progress

_OTHER_FORMATS = (".pbtxt", ".tflite", ".keras", ".h5", ".meta")


class Destination:
    """The model and its text graph. Both are drafts until `commit`."""

    def __init__(self, source: Path | None, output: Path | None, options: ShrinkOptions) -> None:
        self.output, self._is_real = output, output is not None and not options.dry_run
        is_onnx = output is not None and output.suffix.lower() == ".onnx"
        self.format = Format.ONNX if is_onnx else Format.BINARY_GRAPH
        self._config = Path(options.config) if options.config else None

        read = {"--input": source, "--config": self._config, "--plan": options.plan}
        written = {"--output": output, "--save-plan": options.save_plan, "--report": options.report}
        self._taken = {flag: Path(path) for flag, path in read.items() if path}
        for flag, path in ((flag, Path(path)) for flag, path in written.items() if path):
            self._claim(flag, path)
        if output and output.suffix.lower() in _OTHER_FORMATS:
            raise UsageError(f"--output {output}: graphhalf writes a binary .pb, or an .onnx file.")
        self._cleanup = ExitStack()
        self._staging = self._cleanup.enter_context(Staging())
        self._staged: Built | None = None

    def __enter__(self) -> None:
        pass

    def __exit__(self, *exception: object) -> None:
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
        if built.text_graph is None or self._beside == usual:
            return []
        return [f"{usual} is not graphhalf's to replace, so the text graph is {self._beside}."]

    def stage(self, built: Built, progress: Progress) -> ModelFile:
        """Writes the drafts: beside the output, or in a dry run to a scratch folder."""
        self._staging.discard()
        self._staged, config = built, self._config
        if self._is_real and self.output and self._beside:
            model, text = self.output, self._beside
        else:
            scratch = self._cleanup.enter_context(tempfile.TemporaryDirectory(prefix="graphhalf-"))
            model, text = (
                Path(scratch, f"small{built.loading.kind.suffix}"),
                Path(scratch, "s.pbtxt"),
            )
        if built.text_graph is not None:
            with self._staging.open(text) as stream:
                stream.write(built.text_graph)
            config = self._staging.draft_of(text)
        with self._staging.open(model) as stream:
            built.write(stream, progress)
        return ModelFile(self._staging.draft_of(model), config, built.loading)

    def commit(self, built: Built, progress: Progress) -> bool:
        """Returns whether anything was written."""
        if not self._is_real or self.output is None:
            return False
        if self._staged is not built:
            self.stage(built, progress)
        stale = None if self.format == Format.ONNX or built.text_graph else self._beside
        self._staging.commit()
        # A text graph of an earlier run would describe another model.
        if stale and text_file.is_ours(stale):
            with explain_write_errors(stale):
                stale.unlink()
        return True

    @property
    def _beside(self) -> Path | None:
        return text_file.path_beside(self.output, *self._taken.values()) if self.output else None

    def _claim(self, flag: str, path: Path) -> None:
        for other_flag, other in self._taken.items():
            if same_file(path, other) or same_file(path, other / "saved_model.pb"):
                raise UsageError(
                    f"{flag} {path} is the same file as {other_flag}, which would be lost. "
                    "Choose another name."
                )
        check_writable(path)
        self._taken[flag] = path

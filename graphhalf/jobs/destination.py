"""The files that the main job writes. All are drafts until they are committed together."""

import io
import json
import zlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack
from itertools import product
from pathlib import Path

from graphhalf.core import text_graphs
from graphhalf.core.model import BuiltModel
from graphhalf.core.running import ModelFile
from graphhalf.errors import OutputError, UsageError
from graphhalf.request.request import Request
from graphhalf.support.files import check_writable, same_file, scratch_folder
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.staging import Staging, alone_in


class Destination:
    """Where the model, its text graph, the plan and the report go. None may replace an input."""

    def __init__(self, request: Request) -> None:
        self.output, self._config = request.output, request.preparation.text_graph
        self.writes_the_model = request.output is not None and not request.dry_run
        named = {
            "--output": self.output,
            "--save-plan": request.save_plan,
            "--report": request.report,
        }
        self._written = {flag: path for flag, path in named.items() if path}
        taken = dict(request.files_read)

        def user_of(path: Path) -> str | None:
            return next((flag for other, flag in taken.items() if same_file(path, other)), None)

        for flag, path in self._written.items():
            if other := user_of(path):
                raise _clash(flag, path, other)
            check_writable(path)
            taken[path] = flag
        self._beside = None
        if self.output and request.target.takes_text_graph:
            self._beside = text_graphs.path_beside(self.output, user_of)
        self._cleanup, self._staging = ExitStack(), Staging()
        self._staged: BuiltModel | None = None

    def __enter__(self) -> "Destination":
        return self

    def __exit__(self, *exception: object) -> None:
        self._staging.discard()
        self._cleanup.close()

    def protect(self, data_files: Iterable[Path]) -> None:
        """Refuses to write over these files, which only the opened model names."""
        for file, (flag, path) in product(data_files, self._written.items()):
            if same_file(file, path):
                raise _clash(flag, path, "the data of --input")

    def text_graph(self, built: BuiltModel) -> Path | None:
        """The text graph that OpenCV is to load with the model: a new one, or the user's."""
        return self._beside if built.text_graph is not None else self._config

    def opencv_line(self, built: BuiltModel) -> str | None:
        if self.output is None:
            return None
        paths = filter(None, (self.output, self.text_graph(built)))
        arguments = ", ".join(json.dumps(str(path), ensure_ascii=False) for path in paths)
        return f"net = cv2.dnn.{built.hints.kind.opencv_reader}({arguments})"

    def warnings(self, built: BuiltModel) -> list[str]:
        usual = self.output.with_suffix(".pbtxt") if self.output else None
        if built.text_graph is None or usual is None or self._beside == usual:
            return []
        whose = "another model's" if text_graphs.is_ours(usual) else "not graphhalf's to replace"
        return [f"{usual} is {whose}, so the text graph is {self._beside}."]

    def bytes_of(self, built: BuiltModel, zipped: bool) -> int:
        """Of the model and of any text graph that is written with it, each zipped by itself."""
        text = built.text_graph and text_graphs.addressed_to(
            self.output or Path(), built.text_graph
        )
        if not zipped:
            return built.size + len(text or b"")
        built.write(stream := io.BytesIO(), no_progress)
        return sum(len(zlib.compress(data)) for data in (stream.getbuffer(), text) if data)

    def stage(self, built: BuiltModel, progress: Progress) -> ModelFile:
        """Writes the drafts: beside the output, or in a dry run to a scratch folder."""
        self._staging.discard()
        self._staged, config, model, text = built, self._config, self.output, self._beside
        if not self.writes_the_model or model is None:
            scratch = self._cleanup.enter_context(scratch_folder())
            model, text = scratch / f"small{built.hints.kind.suffix}", scratch / "small.pbtxt"
        if built.text_graph is not None and text:
            with self._staging.open(text) as stream:
                stream.write(text_graphs.addressed_to(model, built.text_graph))
            config = self._staging.draft_of(text)
        with self._staging.open(model) as stream:
            built.write(stream, progress)
        return ModelFile(self._staging.draft_of(model), config, built.hints)

    def commit(
        self, built: BuiltModel | None, texts: Mapping[Path, str], progress: Progress
    ) -> None:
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
            if built.text_graph and not text_graphs.is_free_for(self.output, self._beside):
                raise OutputError(f"Another run has just written {self._beside}. Run this again.")
            # A text graph of an earlier run would describe another model.
            is_stale = not built.text_graph and text_graphs.belongs_to(self.output, self._beside)
            self._staging.commit(self.output, removed=[self._beside] * is_stale)


def _clash(flag: str, path: Path, other: str) -> UsageError:
    return UsageError(
        f"{flag} {path} is the same file as {other}, which would be lost. Choose another name."
    )

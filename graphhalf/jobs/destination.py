"""The files that the main job writes. All are drafts until they are committed together."""

import io
import json
import zlib
from collections.abc import Iterable, Mapping
from contextlib import ExitStack, suppress
from pathlib import Path

from graphhalf.core import data_files, text_graphs
from graphhalf.core.model import BuiltModel
from graphhalf.core.running import ModelFile
from graphhalf.errors import OutputError, UsageError
from graphhalf.request.request import Request
from graphhalf.support.files import check_writable, same_file, scratch_folder
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.staging import Staging, alone_in

_NO_OUTPUT = Path("small.onnx")


class Destination:
    """Where the model, its text graph or data file, the plan and the report go.

    None may replace an input.
    """

    def __init__(self, request: Request) -> None:
        self.output, self._config = request.output, request.preparation.text_graph
        self.writes_the_model = request.output is not None and not request.dry_run
        named = {
            "--output": self.output,
            "--save-plan": request.save_plan,
            "--report": request.report,
        }
        self._written = {flag: path for flag, path in named.items() if path}
        self._taken = dict(request.files_read)
        for flag, path in self._written.items():
            self._claim(flag, path)
            self._taken[path] = flag
        self._text_graph_path = None
        if self.output and request.target.takes_text_graph:
            self._text_graph_path = text_graphs.path_beside(self.output, self._user_of)
        self._data_file: Path | None = None
        self._cleanup, self._staging = ExitStack(), Staging()
        self._staged: BuiltModel | None = None

    def __enter__(self) -> "Destination":
        return self

    def __exit__(self, *exception: object) -> None:
        self._staging.discard()
        self._cleanup.close()

    def protect(self, input_data: Iterable[Path]) -> None:
        """Refuses to write over these files, which only the opened model names."""
        for file in input_data:
            self._taken[file] = "the data of --input"
            for flag, path in self._written.items():
                if same_file(file, path):
                    raise _clash(flag, path, self._taken[file])

    def stage_data_file(self, built: BuiltModel, progress: Progress) -> Path | None:
        """Drafts the data file, if the model needs one, and returns the name that it will get."""
        if built.external_data and self._staged is not built:
            self.stage(built, progress)
        return self._data_file if built.external_data else None

    def text_graph(self, built: BuiltModel) -> Path | None:
        """The text graph that OpenCV is to load with the model: a new one, or the user's."""
        return self._text_graph_path if built.text_graph is not None else self._config

    def opencv_line(self, built: BuiltModel) -> str | None:
        """Returns the line of Python that loads the written files in OpenCV."""
        if self.output is None:
            return None
        paths = filter(None, (self.output, self.text_graph(built)))
        arguments = ", ".join(json.dumps(str(path), ensure_ascii=False) for path in paths)
        return f"net = cv2.dnn.{built.hints.kind.opencv_reader}({arguments})"

    def warnings(self, built: BuiltModel) -> list[str]:
        """Returns any warning about the name that the text graph gets."""
        usual = self.output.with_suffix(".pbtxt") if self.output else None
        if built.text_graph is None or usual is None or self._text_graph_path == usual:
            return []
        whose = "another model's" if text_graphs.is_ours(usual) else "not graphhalf's to replace"
        return [f"{usual} is {whose}, so the text graph is {self._text_graph_path}."]

    def model_bytes(self, built: BuiltModel) -> int:
        """The size of the model, with its data file if it has one."""
        data = built.external_data
        return data.size_for(self.output or _NO_OUTPUT) if data else built.size

    def bytes_of(self, built: BuiltModel, zipped: bool) -> int:
        """The size of the model and of any file that is written with it, each zipped by itself."""
        text = built.text_graph and text_graphs.addressed_to(
            self.output or Path(), built.text_graph
        )
        if not zipped:
            return self.model_bytes(built) + len(text or b"")
        if built.external_data:
            return built.external_data.zipped_size_for(self.output or _NO_OUTPUT)
        built.write(stream := io.BytesIO(), no_progress)
        return sum(len(zlib.compress(data)) for data in (stream.getbuffer(), text) if data)

    def stage(self, built: BuiltModel, progress: Progress) -> ModelFile:
        """Writes the drafts: beside the output, or in a dry run to a scratch folder."""
        self._staging.discard()
        self._staged, config, model, text = built, self._config, self.output, self._text_graph_path
        if not self.writes_the_model or model is None:
            scratch = self._cleanup.enter_context(scratch_folder())
            model, text = scratch / f"small{built.hints.kind.suffix}", scratch / "small.pbtxt"
        if built.text_graph is not None and text:
            with self._staging.open(text) as stream:
                stream.write(text_graphs.addressed_to(model, built.text_graph))
            config = self._staging.draft_of(text)
        if built.external_data:
            self._stage_pair(built.external_data, model, progress)
        else:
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
        if not (built and self.output):
            self._staging.commit(self.output)
            return
        with alone_in(self.output.parent):
            if self._text_graph_path:
                self._commit_with_text_graph(built, self.output, self._text_graph_path)
            else:
                self._commit_with_data_file(self.stage_data_file(built, progress), self.output)

    def _user_of(self, path: Path) -> str | None:
        return next((flag for other, flag in self._taken.items() if same_file(path, other)), None)

    def _claim(self, flag: str, path: Path) -> None:
        if other := self._user_of(path):
            raise _clash(flag, path, other)
        check_writable(path)

    def _stage_pair(self, data: data_files.ExternalData, model: Path, progress: Progress) -> None:
        _refuse_link(model)
        with self._staging.open(model) as stream:  # the data has no name until it is written
            self._data_file = data_files.path_beside(model, data.write(stream, progress))
        _refuse_link(self._data_file)
        self._claim("The data file", self._data_file)
        self._staging.retarget(model, self._data_file)
        with self._staging.open(model) as stream:
            stream.write(data.model_naming(self._data_file.name))

    def _commit_with_text_graph(self, built: BuiltModel, output: Path, text_graph: Path) -> None:
        if built.text_graph and not text_graphs.is_free_for(output, text_graph):
            raise OutputError(f"Another run has just written {text_graph}. Run this again.")
        # A text graph of an earlier run would describe another model.
        is_stale = not built.text_graph and text_graphs.belongs_to(output, text_graph)
        self._staging.commit(output, removed=[text_graph] * is_stale)

    def _commit_with_data_file(self, data_file: Path | None, output: Path) -> None:
        """The earlier model keeps its data until the new model has taken its place."""
        earlier = data_files.of_earlier_run(output)
        if data_file and data_file.exists():
            self._staging.commit_early(data_file)
        self._staging.commit(output)
        for file in earlier:
            if file != data_file and not self._user_of(file):
                with suppress(OSError):
                    file.unlink()


def _refuse_link(path: Path) -> None:
    """A runtime looks for the data beside the path that it is given, and not behind a link."""
    if path.is_symlink():
        raise OutputError(
            f"{path} is a link, and the result is over 2 GB, so it needs a data file beside it. "
            "Remove the link, or choose another --output."
        )


def _clash(flag: str, path: Path, other: str) -> UsageError:
    return UsageError(
        f"{flag} {path} is the same file as {other}, which would be lost. Choose another name."
    )

"""Running a model in OpenCV DNN, through a child process."""

import json
import os
import re
import shutil
import signal
import subprocess
import sys
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain
from pathlib import Path
from typing import Any

import numpy as np

from graphhalf.core import releases
from graphhalf.core.file_kinds import ONNX_FILE
from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError, UsageError, gist
from graphhalf.precision.floats import Array
from graphhalf.runtimes.base import ModelRefused, by_output, channels_first
from graphhalf.runtimes.opencv_installs import command_for
from graphhalf.support.files import StrPath, scratch_folder

_SECONDS_TO_LOAD, _SECONDS_PER_FEED = 600, 60
_INPUT_BYTES_AT_ONCE = 2**28
_NODE_IN_ERROR = re.compile(r"\]:\((?:onnx_node(?:_output_\d+)?!)?(.+?)\) parse error")


class OpenCV:
    """One installation of OpenCV. By default, it is that of this Python."""

    name = "opencv"

    def __init__(
        self, python: StrPath | None = None, packages: Path | None = None, is_named: bool = False
    ) -> None:
        """`python` is another Python that has OpenCV, and `packages` a folder that holds one."""
        self.package = None if python or packages else "cv2"
        self.is_named = is_named
        """True if the user asked for this installation, so that it has to be right."""
        found = shutil.which(python) if python else sys.executable
        if not found:
            raise UsageError(f"--opencv-python {python} is not a program. Name a Python's path.")
        search_path = filter(None, os.environ.get("PYTHONPATH", "").split(os.pathsep))
        environment = {"PYTHONPATH": os.pathsep.join(map(os.path.abspath, search_path))}
        # Not resolved: a virtual environment's Python is a link that must be run by its own name.
        own = [str(Path(found).absolute())], {**os.environ, **environment}
        self._command, self._environment = command_for(packages) if packages else own

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        # To OpenCV's importer, a boolean input is a training flag, and always off.
        is_onnx = model.hints.kind is ONNX_FILE
        names = [n for n, value in feeds[0].items() if is_onnx or value.dtype != bool]
        request = {
            "model": str(model.path.absolute()),
            "config": str(model.text_graph.absolute()) if model.text_graph else "",
            "is_onnx": is_onnx,
            "inputs": names,
            "outputs": {name: list(model.hints.layer_names(name)) for name in outputs},
            "is_inner": model.is_inner,
        }
        blobs = ([_as_blob(name, feed[name], model) for name in names] for feed in feeds)
        reply: dict[str, Any] = {}

        def runs() -> Iterator[list[Array]]:
            for first in blobs:  # each round takes as many more as its folder may hold
                with scratch_folder() as folder:
                    count = _write_inputs(folder / "inputs.npy", chain([first], blobs))
                    (folder / "request.json").write_text(json.dumps({**request, "feeds": count}))
                    reply.update(_checked(self._ask_child(folder, count), is_onnx))
                    with (folder / "outputs.npy").open("rb") as saved:
                        for _ in range(count):
                            yield [np.load(saved) for _ in reply["outputs"]]

        first = next(results := runs())
        return Run(reply["version"], by_output(reply["outputs"], chain([first], results)))

    def _ask_child(self, folder: Path, feed_count: int) -> dict[str, Any]:
        # A copy, so that the script's folder puts none of our modules on the child's path.
        script = shutil.copy(Path(__file__).with_name("opencv_child.py"), folder)
        seconds = _SECONDS_TO_LOAD + _SECONDS_PER_FEED * feed_count
        try:
            done = subprocess.run(
                [*self._command, script],
                cwd=folder,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                capture_output=True,
                timeout=seconds,
            )
        except subprocess.TimeoutExpired as error:
            raise RunError(f"OpenCV gave no answer in {seconds} seconds") from error
        except OSError as error:
            raise RunError(f"{self._command[0]} cannot be started ({error.strerror})") from error
        file = folder / "reply.json"
        reply: dict[str, Any] = json.loads(file.read_text()) if file.exists() else {}
        if done.returncode or not reply:
            last_words = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            cause = signal.strsignal(-done.returncode) if done.returncode < 0 else None
            reply["error"] = (
                f"OpenCV crashed ({cause or f'exit code {done.returncode}: {last_words}'})"
            )
        if "version" not in reply:
            raise RunError(f"{self._command[0]} has no working OpenCV: {reply['error']}")
        return reply


def _write_inputs(path: Path, feeds: Iterable[Sequence[Array]]) -> int:
    count = 0
    with path.open("wb") as stream:
        for blobs in feeds:
            for blob in blobs:
                np.save(stream, blob)
            count += 1
            if stream.tell() > _INPUT_BYTES_AT_ONCE:
                break
    return count


def _checked(reply: dict[str, Any], is_onnx: bool) -> dict[str, Any]:
    if "missing" in reply:
        raise RunError(f"its net has no layer for {reply['missing']}; choose other --outputs")
    if "error" in reply:
        named = _NODE_IN_ERROR.search(reply["error"])
        raise ModelRefused(_explain(reply, is_onnx), reply["version"], named and named[1])
    return reply


def _as_blob(name: str, value: Array, model: ModelFile) -> Array:
    if value.dtype.kind not in "biuf":
        raise RunError(f"OpenCV takes only numbers, which {name} is not")
    if value.ndim >= 4 and model.hints.takes_channels_first(name):
        return channels_first(value)
    return np.atleast_1d(value)


def _explain(reply: dict[str, Any], is_onnx: bool) -> str:
    if not is_onnx and releases.version_key(reply["version"]) >= releases.FIRST_WITHOUT_IMPORTER:
        return "it reads no .pb"
    cause = re.sub(r"^.*error: \(-?\d+:[^)]*\)|\n> ?", " ", reply["error"], flags=re.DOTALL)
    return gist(Exception(cause), 200)

"""Running an ONNX model in ONNX Runtime."""

from collections.abc import Callable, Sequence

import numpy as np

from graphhalf.core.running import Feed, ModelFile, Run
from graphhalf.errors import RunError, reraised_as
from graphhalf.precision.floats import Array
from graphhalf.runtimes.base import by_output, channels_first
from graphhalf.support.optional import require

_FATAL_ONLY = 4


class OnnxRuntime:
    name = "onnxruntime"
    package: str | None = "onnxruntime"

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        session = Session(str(model.path), model.loading.takes_channels_first)
        runs = (session.run(feed, outputs) for feed in feeds)
        return Run(require("onnxruntime").__version__, by_output(outputs, runs))


class Session:
    def __init__(self, model: bytes | str, is_transposed: Callable[[str], bool]) -> None:
        """With the default optimisations, as a user would make it."""
        runtime = require("onnxruntime", "Running an ONNX model")
        options = runtime.SessionOptions()
        options.log_severity_level = _FATAL_ONLY
        # Its idle threads would take the cores from the work between two runs.
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._is_transposed = is_transposed
        with reraised_as(RunError):
            self._session = runtime.InferenceSession(model, options, ["CPUExecutionProvider"])

    def run(self, feed: Feed, tensors: Sequence[str]) -> list[Array]:
        values = {
            name: channels_first(value) if self._is_transposed(name) else value
            for name, value in feed.items()
        }
        with reraised_as(RunError):
            return [np.asarray(result) for result in self._session.run(list(tensors), values)]

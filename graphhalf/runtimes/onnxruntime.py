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
    """The `Runtime` for ONNX files."""

    name = "onnxruntime"
    package: str | None = "onnxruntime"

    def run(self, model: ModelFile, feeds: Sequence[Feed], outputs: Sequence[str]) -> Run:
        session = Session(str(model.path), model.hints.takes_channels_first)
        runs = (session.run(feed, outputs) for feed in feeds)
        return Run(require("onnxruntime").__version__, by_output(outputs, runs))


class Session:
    """A model that is loaded with the default optimizations, as a user would load it."""

    def __init__(self, model: bytes | str, is_transposed: Callable[[str], bool]) -> None:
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
            return [_as_array(result) for result in self._session.run(list(tensors), values)]


def _as_array(result: object) -> Array:
    """Returns an output as one array, so that maps and sequences compare like tensors.

    A map gives its values in the order of its keys. The items of a sequence are stacked, or joined
    end to end if their shapes differ. An optional output that is absent is empty.
    """
    if isinstance(result, dict):
        return np.asarray([result[key] for key in sorted(result)])
    if isinstance(result, list) and result:
        items = [_as_array(item) for item in result]
        if len({item.shape for item in items}) == 1:
            return np.stack(items)
        return np.concatenate([item.ravel() for item in items])
    return np.asarray([] if result is None else result)

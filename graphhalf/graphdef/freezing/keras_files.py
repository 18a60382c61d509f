"""Loading a Keras file with the Keras that wrote it, and never running its Python."""

import json
import os
import re
import zipfile
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

from graphhalf.errors import InputError, MissingExtraError, reraised_as
from graphhalf.support import optional
from graphhalf.support.optional import require

REMEDY = "If you trust the file, load it with the Keras that wrote it and export a SavedModel."
_SAFE_MODULE = re.compile(
    r"builtins|(tensorflow\.(python\.)?|tf_)?keras(?!.*\.(config|saving|utils)\b)(\..*)?"
)
_SAFE_FUNCTIONS = re.compile(r"keras\.(src\.)?(activations|ops)\b.*")


def load_model(path: Path, prefers_keras_3: bool) -> Any:
    with reraised_as(InputError, f"{path} is damaged, or holds weights but no model. {REMEDY}"):
        version, config = _read_description(path)
    # Before 3.11.3, Keras ignores safe mode for HDF5 files, and Keras 2 always does.
    if code := next(_code_in(config), None):
        raise InputError(
            f"{path} has {code}, but graphhalf loads in safe mode and runs no file's Python. "
            f"{REMEDY}"
        )
    is_old, has_keras_2 = not version.startswith("3"), optional.is_installed("tf_keras")
    if is_old and has_keras_2 and not prefers_keras_3:
        return _load(path, require("tf_keras"))

    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    keras = require("keras", "Reading a Keras model")
    if keras.backend.backend() != "tensorflow":
        raise InputError(f"{path} needs Keras's TensorFlow backend. Set KERAS_BACKEND=tensorflow.")
    if not is_old or has_keras_2:
        return _load(path, keras)
    # Keras 3 loads the simplest files of Keras 2, but its hard sigmoid has another slope.
    if '"hard_sigmoid"' not in json.dumps(config):
        with suppress(InputError):
            return _load(path, keras)
    raise MissingExtraError(
        f"{path} is from Keras {version}, which needs tf-keras. "
        f"In your graphhalf clone, run: {optional.install_command('tf_keras')}"
    )


def _load(path: Path, keras: Any) -> Any:
    with reraised_as(
        InputError, f"{path}: Keras {keras.__version__} cannot load it: {{}}. {REMEDY}"
    ):
        return keras.models.load_model(str(path), compile=False, safe_mode=True)


def _read_description(path: Path) -> tuple[str, Any]:
    """The version of Keras that wrote it, and the model's configuration."""
    h5py = require("h5py", "Reading a Keras model")
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            version = file.attrs.get("keras_version", "2")
            version = version.decode() if isinstance(version, bytes) else str(version)
            return version, json.loads(file.attrs["model_config"])
    with zipfile.ZipFile(path) as archive:
        if (
            "model.weights.h5" not in archive.namelist()
            and "model.weights.npz" in archive.namelist()
        ):
            raise InputError(f"{path} has pickled weights, which could run Python. {REMEDY}")
        metadata, config = (json.loads(archive.read(f"{x}.json")) for x in ("metadata", "config"))
    return str(metadata["keras_version"]), config


def _code_in(config: Any) -> Iterator[str]:
    waiting = [config]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part
        elif isinstance(part, dict):
            kind, module = str(part.get("class_name")), part.get("module")
            if kind.endswith(("__lambda__", "TorchModuleWrapper")) or _is_lambda(kind, part):
                yield "a Lambda layer" if "ambda" in kind else "a pickled layer"
            if "class_name" in part and module and not _SAFE_MODULE.fullmatch(str(module)):
                yield f"the custom object {kind} from {module}"
            waiting += part.values()


def _is_lambda(kind: str, layer: dict[str, Any]) -> bool:
    """One that only names a function of Keras holds no code."""
    settings = layer["config"] if isinstance(layer.get("config"), dict) else {}
    if any(settings.get(key) == "lambda" for key in ("function_type", "output_shape_type")):
        return True
    function = settings.get("function")
    module = function.get("module") if isinstance(function, dict) else None
    return kind.split(">")[-1] == "Lambda" and not _SAFE_FUNCTIONS.fullmatch(str(module))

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
from graphhalf.runtimes.op_effects import op_reaches_outside
from graphhalf.support import optional
from graphhalf.support.optional import require

REMEDY = "If you trust the file, load it with the Keras that wrote it and export a SavedModel."
_SAFE_MODULE = re.compile(
    r"builtins|(tensorflow\.(python\.)?|tf_)?keras(?!.*\.(config|saving|utils)\b)(\..*)?"
)
_SAFE_FUNCTIONS = re.compile(r"keras\.(src\.)?(activations|ops)\b.*")
# Keras 2 saves a call of a TensorFlow function by its name, and may make the call as it loads.
_SAFE_SYMBOLS = re.compile(
    r"""(compat\.v[12]\.)?(
        (__operators__|audio|bitwise|dtypes|image|linalg|math|nn|quantization|ragged|random|sets
            |signal|sparse|spectral|strings|losses|experimental\.numpy
            |keras\.(activations|backend|losses|metrics))\.[\w.]+
        | debugging\.(assert_\w+|check_numerics) | io\.(decode|encode|parse|serialize)_\w+
        | (?!.*(file|load|[pP]rint$|py_func|numpy_function))[a-z_]\w* | fingerprint
        | RaggedTensor | (sparse\.)?SparseTensor
    )""",
    re.VERBOSE,
)


def load_model(path: Path, prefers_keras_3: bool) -> Any:
    """Loads a Keras model, and refuses a file that could run code or read other files."""
    with reraised_as(InputError, f"{path} is damaged, or holds weights but no model. {REMEDY}"):
        version, config = _read_description(path)
    # Before 3.11.3, Keras ignores safe mode for HDF5 files, and Keras 2 always does.
    if code := next(_code_in(config), None):
        raise InputError(
            f"{path} has {code}, and graphhalf never runs Python code from a model file "
            f"(safe mode). {REMEDY}"
        )
    if layer := next(_side_effects_in(config), None):
        raise InputError(
            f"{path} has {layer}. graphhalf never runs a layer that may use other files or the "
            f"network. {REMEDY}"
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
    """Returns the version of Keras that wrote the file, and the model's configuration."""
    h5py = require("h5py", "Reading a Keras model")
    if h5py.is_hdf5(path):
        with h5py.File(path, "r") as file:
            _check_self_contained(path, file)
            version = file.attrs.get("keras_version", "2")
            version = version.decode() if isinstance(version, bytes) else str(version)
            return version, json.loads(file.attrs["model_config"])
    with zipfile.ZipFile(path) as archive:
        if (
            "model.weights.h5" not in archive.namelist()
            and "model.weights.npz" in archive.namelist()
        ):
            raise InputError(f"{path} has pickled weights, which could run Python. {REMEDY}")
        if "model.weights.h5" in archive.namelist():
            with archive.open("model.weights.h5") as stream, h5py.File(stream, "r") as file:
                _check_self_contained(path, file)
        metadata, config = (json.loads(archive.read(f"{x}.json")) for x in ("metadata", "config"))
    return str(metadata["keras_version"]), config


def _check_self_contained(path: Path, file: Any) -> None:
    """Refuses an HDF5 file that takes values from other files, which would end up in the result."""
    h5py, groups, seen = require("h5py"), [file], set()
    while groups:
        seen.add((group := groups.pop()).id)
        for name in group:
            link = group.get(name, getlink=True)
            if isinstance(link, h5py.SoftLink):
                continue
            item = None if isinstance(link, h5py.ExternalLink) else group[name]
            if isinstance(item, h5py.Group):
                if item.id not in seen:
                    groups.append(item)
            elif item is None or (
                isinstance(item, h5py.Dataset) and (item.external or item.is_virtual)
            ):
                raise InputError(f"{path} takes the values of {name} from another file. {REMEDY}")


def _objects_in(config: Any) -> Iterator[dict[str, Any]]:
    """Yields every JSON object of a model's configuration, however deep it lies."""
    waiting = [config]
    while waiting:
        if isinstance(part := waiting.pop(), list):
            waiting += part
        elif isinstance(part, dict):
            yield part
            waiting += part.values()


def _code_in(config: Any) -> Iterator[str]:
    for part in _objects_in(config):
        kind, module = str(part.get("class_name")), part.get("module")
        if kind.endswith(("__lambda__", "TorchModuleWrapper")) or _is_lambda(kind, part):
            yield "a Lambda layer" if "ambda" in kind else "a pickled layer"
        if "class_name" in part and module and not _SAFE_MODULE.fullmatch(str(module)):
            yield f"the custom object {kind} from {module}"


def _side_effects_in(config: Any) -> Iterator[str]:
    """Describes each layer that could reach outside the process while Keras loads it."""
    for part in _objects_in(config):
        if not isinstance(settings := part.get("config"), dict):
            continue
        kind, layer = str(part.get("class_name")), f"the layer {settings.get('name')}"
        if kind.endswith("TFSMLayer"):
            yield f"{layer}, which loads the SavedModel {settings.get('filepath')}"
        if isinstance(settings.get("vocabulary"), str):
            yield f"{layer}, which fills a lookup table from {settings['vocabulary']}"
        if isinstance(node := settings.get("node_def"), dict):
            symbol = f"raw_ops.{node.get('op')}"
        elif kind.endswith(("OpLambda", "ClassMethod")):
            symbol = str(settings.get("cls_symbol") or settings.get("function"))
        else:
            continue
        _, is_op, op = symbol.partition("raw_ops.")
        is_unsafe = op_reaches_outside(op) if is_op else not _SAFE_SYMBOLS.fullmatch(symbol)
        if is_unsafe:
            yield f"{layer}, which calls tf.{symbol}"


def _is_lambda(kind: str, layer: dict[str, Any]) -> bool:
    """Returns whether a layer holds Python code. A Lambda that names a Keras function does not."""
    settings = layer["config"] if isinstance(layer.get("config"), dict) else {}
    if any(settings.get(key) == "lambda" for key in ("function_type", "output_shape_type")):
        return True
    function = settings.get("function")
    module = function.get("module") if isinstance(function, dict) else None
    return kind.split(">")[-1] == "Lambda" and not _SAFE_FUNCTIONS.fullmatch(str(module))

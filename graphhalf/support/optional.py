"""The one way to import a package that graphhalf does not require."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from importlib.util import find_spec
from typing import Any

from graphhalf.errors import MissingExtraError, gist

_EXTRA_OF_PACKAGE = {
    "cv2": "opencv",
    "h5py": "tensorflow",
    "keras": "tensorflow",
    "numkong": "fast",
    "onnx": "onnx",
    "onnx_ir": "onnx",
    "onnxruntime": "onnx",
    "tensorflow": "tensorflow",
    "tf2onnx": "onnx",
    "tf_keras": "tf-keras",
}


def is_installed(package: str) -> bool:
    """Returns whether a package is installed, without importing it."""
    return package in sys.modules or find_spec(package) is not None


def install_command(*packages: str) -> str:
    """Returns the pip command that installs the extras which hold these packages."""
    extras = ",".join(dict.fromkeys(_EXTRA_OF_PACKAGE[package] for package in packages))
    return f'pip install ".[{extras}]"'


def check_installed(*packages: str, purpose: str) -> None:
    """Raises MissingExtraError that names every missing package, without importing any."""
    if missing := [package for package in packages if not is_installed(package)]:
        raise MissingExtraError(
            f"{purpose} needs {', '.join(missing)}, which this Python does not have. "
            f"In your graphhalf clone, run: {install_command(*missing)}"
        )


def require(module: str, purpose: str = "This job") -> Any:
    """Imports an optional module quietly.

    `purpose` starts the error's sentence if it is missing.
    """
    if loaded := sys.modules.get(module):
        return loaded
    package = module.partition(".")[0]
    check_installed(package, purpose=purpose)
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    try:
        with discard_writes_to(2):
            return import_module(module)
    except ImportError as error:
        raise MissingExtraError(
            f"{purpose} needs {package}, which fails to import: {gist(error)}. "
            f"In your graphhalf clone, run: {install_command(package)}"
        ) from error


@contextmanager
def discard_writes_to(descriptor: int) -> Iterator[None]:
    """Discards what is written to a file descriptor, to silence the logs of native code."""
    saved = os.dup(descriptor)
    try:
        with open(os.devnull, "wb") as sink:  # noqa: PTH123
            os.dup2(sink.fileno(), descriptor)
        yield
    finally:
        os.dup2(saved, descriptor)
        os.close(saved)

"""Telling what a path holds, by its bytes rather than its name."""

import re
from enum import Enum
from pathlib import Path

from graphhalf.checkpoint.locating import is_checkpoint, is_saved_model
from graphhalf.core.file_kinds import GRAPH_FILE, ONNX_FILE, FileKind
from graphhalf.errors import InputError, did_you_mean
from graphhalf.support.files import decode_text, explain_read_errors
from graphhalf.support.protos import read_varint


class Format(str, Enum):
    """A kind of input. Its value is what messages and the JSON call it."""

    BINARY_GRAPH = "frozen graph"
    TEXT_GRAPH = "text graph"
    SAVED_MODEL = "SavedModel"
    KERAS = "Keras model"
    META_GRAPH = "meta graph"
    CHECKPOINT = "checkpoint"
    ONNX = "ONNX model"

    @property
    def is_frozen_graph(self) -> bool:
        """True for a frozen GraphDef, in binary or as text."""
        return self in (Format.BINARY_GRAPH, Format.TEXT_GRAPH)

    @property
    def needs_freezing(self) -> bool:
        """True if TensorFlow has to freeze it first."""
        return not self.is_frozen_graph and self != Format.ONNX

    @property
    def is_checkpoint(self) -> bool:
        """True for a checkpoint or its `.meta` graph."""
        return self in (Format.CHECKPOINT, Format.META_GRAPH)

    @property
    def own_kind(self) -> FileKind:
        """The kind of file that it can be written as without a conversion."""
        return ONNX_FILE if self == Format.ONNX else GRAPH_FILE


_UNPACK = "Unpack it, and name the model inside."
_WRONG_FILES = {
    rb"\Z": "is empty. Download or export it again.",
    rb"version https://git-lfs": "is a Git LFS pointer, not the model. Run `git lfs pull`.",
    rb"(\xef\xbb\xbf)?\s*(?i:<!doctype html|<html|<head|<body|<\?xml|<!--)": (
        "is an HTML page, not the model. Download it again from its raw link."
    ),
    rb"\x1f\x8b": f"is a gzip archive. {_UNPACK}",
    rb"\x89HDF\r\n": "is an HDF5 file. If it is a Keras model, give it a name that ends in .h5.",
    rb"PK.{,400}keras_version": "is a Keras model. Give it a name that ends in .keras.",
    rb"PK(\x03\x04|\x05\x06)": f"is a zip archive. {_UNPACK}",
    rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|.{257}ustar[\0 ]": f"is an archive. {_UNPACK}",
    rb"....TFL3": "is a TFLite model. Name the TensorFlow model that it was made from.",
}
_KERAS_SIGNATURES = {".keras": (b"PK",), ".h5": (b"\x89HDF",), ".hdf5": (b"\x89HDF",)}
_FIRST_TEXT_FIELD = re.compile(r"(?:\s|#[^\n]*\n)*([a-z_]+)\s*[:{<]")
_TEXT_FORMATS = {
    **dict.fromkeys(("node", "library", "versions", "version", "debug_info"), Format.TEXT_GRAPH),
    **dict.fromkeys(("saved_model_schema_version", "meta_graphs"), Format.SAVED_MODEL),
}


def identify(path: Path) -> Format:
    """Returns the format of a file or a folder. Raises InputError if it is not a model."""
    with explain_read_errors(path):
        if is_saved_model(path):
            return Format.SAVED_MODEL
        if is_checkpoint(path):
            return Format.CHECKPOINT
        if path.is_dir() or not path.exists():
            raise _no_model_at(path)
        if not path.is_file():
            raise InputError(f"{path} is a pipe or a device. Save the model to a file first.")
        with path.open("rb") as stream:
            head = stream.read(2**16)

    if head.startswith(_KERAS_SIGNATURES.get(path.suffix, ())):  # Keras goes by the suffix
        return Format.KERAS
    for pattern, explanation in _WRONG_FILES.items():
        if re.match(pattern, head, re.DOTALL):
            raise InputError(f"{path} {explanation}")
    if (field := _FIRST_TEXT_FIELD.match(decode_text(head))) and field[1] in _TEXT_FORMATS:
        return _TEXT_FORMATS[field[1]]
    if head.startswith(b"\x08\x01\x12"):  # schema version 1, then a MetaGraphDef
        return Format.SAVED_MODEL
    if re.match(rb"\x08[\x03-\x20][\x12\x1a\x22\x28\x32\x3a\x42]", head):  # an IR version
        return Format.ONNX
    if path.suffix.lower() == ".onnx" and not head.startswith(b"\x0a"):  # a damaged one
        return Format.ONNX
    if path.suffix == ".meta" or _starts_with_meta_info(head):
        return Format.META_GRAPH
    return Format.BINARY_GRAPH


def _no_model_at(path: Path) -> InputError:
    if path.is_dir():
        graphs = sorted(file.name for file in path.iterdir() if file.suffix == ".pb")
        example = f", such as {path / graphs[0]}" if graphs else ""
        return InputError(
            f"{path} is a folder with no SavedModel or checkpoint in it. "
            f"Name the model's file{example}."
        )
    neighbours = [file.name for file in path.parent.iterdir()] if path.parent.is_dir() else []
    return InputError(
        f"{path} does not exist. Check the path.{did_you_mean(path.name, neighbours)}"
    )


def _starts_with_meta_info(head: bytes) -> bool:
    """Returns whether a file's first bytes are those of a MetaGraphDef.

    A graph's first record is a node, which opens with its name. MetaInfoDef opens with ops.
    """
    try:
        _, body = read_varint(head, 1)
        _, ops = read_varint(head, body + 1)
    except ValueError:
        return False
    return (head[0], head[body], head[ops : ops + 1]) == (0x0A, 0x12, b"\x0a")

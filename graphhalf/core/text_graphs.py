"""Text graphs on disk: marking those that graphhalf writes, and recognizing them later."""

import json
import os
import zlib
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path

_HEADER = "# Written by graphhalf, which replaces this file unless it is edited. Checksum: "
_OWNER = b"# For "


def with_checksum(body: bytes) -> bytes:
    """Returns a text graph with the header that marks it as graphhalf's own."""
    return _header_for(body) + b"\n" + body


def addressed_to(output: Path, text: bytes) -> bytes:
    """Returns a text graph with a line that names its model, unless the model's suffix is `.pb`."""
    if output.suffix == ".pb":
        return text
    return with_checksum(_owner_line(output) + text.partition(b"\n")[2])


def is_ours(path: Path) -> bool:
    """Returns whether graphhalf wrote this text graph, and nobody has edited it since."""
    return _body_if_ours(path) is not None


def belongs_to(output: Path, path: Path) -> bool:
    """Returns whether graphhalf wrote the text graph for `output`, or for a model that is gone."""
    if (body := _body_if_ours(path)) is None:
        return False
    if body.startswith(_OWNER):
        owner = output.with_name(json.loads(body.partition(b"\n")[0].removeprefix(_OWNER)))
        return owner.name == output.name or not owner.exists()
    # One that names no owner can also stem from a model with another suffix.
    return output.suffix == ".pb" or (output.exists() and not output.with_suffix(".pb").exists())


def is_free_for(output: Path, path: Path) -> bool:
    """Returns whether the text graph of `output` may be written to `path`."""
    return not os.path.lexists(path) or belongs_to(output, path)


def path_beside(output: Path, is_taken: Callable[[Path], object] = lambda path: False) -> Path:
    """Returns a free path for a model's text graph: `model.pbtxt`, unless another file has it."""
    infixes = ["", ".graphhalf"] if output.suffix == ".pb" else ["", output.suffix, ".graphhalf"]
    names = chain(infixes, (f".graphhalf-{number}" for number in count(2)))
    paths = (output.with_suffix(f"{infix}.pbtxt") for infix in names)
    return next(path for path in paths if is_free_for(output, path) and not is_taken(path))


def _owner_line(output: Path) -> bytes:
    return _OWNER + json.dumps(output.name).encode() + b"\n"


def _body_if_ours(path: Path) -> bytes | None:
    try:
        if path.is_symlink() or not path.is_file():
            return None
        with path.open("rb") as stream:
            if not (header := stream.readline(2 * len(_HEADER))).startswith(_HEADER.encode()):
                return None
            body = stream.read().replace(b"\r\n", b"\n")  # Git may have changed the line endings
    except OSError:
        return None
    return body if header.rstrip() == _header_for(body) else None


def _header_for(body: bytes) -> bytes:
    return f"{_HEADER}{zlib.crc32(body):08x}".encode()

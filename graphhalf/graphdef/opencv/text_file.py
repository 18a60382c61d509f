"""Text graphs on disk: writing ours, and telling whose an existing one is."""

import json
import os
import re
import zlib
from collections.abc import Callable
from itertools import chain, count
from pathlib import Path

from graphhalf.graphdef.schema import GraphDef

_HEADER = "# Written by graphhalf, which replaces this file unless it is edited. Checksum: "
_OWNER = b"# For "
_PLAIN = re.compile(r"[\w./:^-]*", re.ASCII)


def render(proto: GraphDef) -> bytes:
    from google.protobuf import text_encoding, text_format  # slow to import

    def quoted(text: str) -> str:
        is_plain = _PLAIN.fullmatch(text)
        return f'"{text if is_plain else text_encoding.CEscape(text.encode(), as_utf8=False)}"'

    # Protobuf's printer is slow, and a graph has few different attributes.
    printed: dict[tuple[str, bytes], str] = {}
    nodes = []
    for node in proto.node:
        lines = [f"node {{\n  name: {quoted(node.name)}\n  op: {quoted(node.op)}\n"]
        lines += [f"  input: {quoted(source)}\n" for source in node.input[:]]
        for key in sorted(attrs := node.attr):
            if (entry := (key, attrs[key].SerializeToString())) not in printed:
                value = text_format.MessageToString(attrs[key], as_one_line=True, as_utf8=False)
                printed[entry] = f"  attr {{ key: {quoted(key)} value {{ {value} }} }}\n"
            lines.append(printed[entry])
        nodes.append("".join(lines) + "}\n")
    body = "".join(nodes).encode()
    return _header_for(body) + b"\n" + body


def addressed_to(output: Path, text: bytes) -> bytes:
    """`net.pbtxt` is taken to be that of `net.pb`. For a model of any other name, it says so."""
    if output.suffix == ".pb":
        return text
    body = _owner_line(output) + text.partition(b"\n")[2]
    return _header_for(body) + b"\n" + body


def is_ours(path: Path) -> bool:
    return _body_if_ours(path) is not None


def belongs_to(output: Path, path: Path) -> bool:
    """Whether graphhalf wrote it for that model, or for one that is gone."""
    if (body := _body_if_ours(path)) is None:
        return False
    if body.startswith(_OWNER):
        owner = output.with_name(json.loads(body.partition(b"\n")[0].removeprefix(_OWNER)))
        return owner.name == output.name or not owner.exists()
    # The first release named no owner, whatever the model was called.
    return output.suffix == ".pb" or (output.exists() and not output.with_suffix(".pb").exists())


def is_free_for(output: Path, path: Path) -> bool:
    return not os.path.lexists(path) or belongs_to(output, path)


def path_beside(output: Path, is_taken: Callable[[Path], object] = lambda path: False) -> Path:
    """`model.pbtxt`, unless that is the user's or another model's."""
    infixes = ["", *[output.suffix] * (output.suffix != ".pb"), ".graphhalf"]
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

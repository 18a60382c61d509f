"""Text graphs on disk: writing ours, and telling them from those that a user wrote or edited."""

import zlib
from itertools import count
from pathlib import Path

from graphhalf.graphdef.schema import GraphDef
from graphhalf.support.files import same_file

_HEADER = "# Written by graphhalf, which replaces this file unless it is edited. Checksum: "


def render(proto: GraphDef) -> bytes:
    from google.protobuf import text_encoding, text_format  # slow to import

    def quoted(text: str) -> str:
        return f'"{text_encoding.CEscape(text.encode(), as_utf8=False)}"'

    # Protobuf's printer is slow, and a graph has few different attributes.
    printed: dict[tuple[str, bytes], str] = {}
    lines = []
    for node in proto.node:
        lines += ["node {", f"  name: {quoted(node.name)}", f"  op: {quoted(node.op)}"]
        lines += [f"  input: {quoted(source)}" for source in node.input]
        for key in sorted(node.attr):
            entry = key, node.attr[key].SerializeToString()
            if entry not in printed:
                value = text_format.MessageToString(node.attr[key], as_one_line=True, as_utf8=False)
                printed[entry] = f"  attr {{ key: {quoted(key)} value {{ {value} }} }}"
            lines.append(printed[entry])
        lines.append("}")
    body = "\n".join([*lines, ""]).encode()
    return _header_for(body) + b"\n" + body


def is_ours(path: Path) -> bool:
    try:
        if path.is_symlink() or not path.is_file():
            return False
        with path.open("rb") as stream:
            header = stream.readline(2 * len(_HEADER)).rstrip()
            # Git may have changed the line endings.
            return header.startswith(_HEADER.encode()) and header == _header_for(
                stream.read().replace(b"\r\n", b"\n")
            )
    except OSError:
        return False


def path_beside(output: Path, *inputs: Path) -> Path:
    """`model.pbtxt`, unless that is somebody else's file."""
    for attempt in count():
        infix = "" if attempt == 0 else ".graphhalf" + (f"-{attempt}" if attempt > 1 else "")
        path = output.with_suffix(f"{infix}.pbtxt")
        is_free = is_ours(path) or not (path.exists() or path.is_symlink())
        if is_free and not any(same_file(path, other) for other in inputs):
            break
    return path


def _header_for(body: bytes) -> bytes:
    return f"{_HEADER}{zlib.crc32(body):08x}".encode()

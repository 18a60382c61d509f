"""Reading a GraphDef that is written as text."""

import re
from pathlib import Path

from google.protobuf.message import DecodeError

from graphhalf.errors import InputError, gist
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.reading import from_bytes
from graphhalf.graphdef.ir.schema import GraphDef
from graphhalf.support import limits
from graphhalf.support.files import decode_text, explain_read_errors

_ESCAPES_AT_ONCE = 4096
_OPENING = re.compile("[\"'#]")
_PIECE = {
    quote: re.compile(rf"[^{quote}\\]*(?:\\.[^{quote}\\]*){{0,{_ESCAPES_AT_ONCE}}}")
    for quote in "\"'"
}


def read_text(path: Path) -> Graph:
    """Reads a text GraphDef into a Graph."""
    return from_bytes(str(path), parse_text(path).SerializeToString(deterministic=True))


def parse_text(path: Path, *, skip_unknown_fields: bool = False) -> GraphDef:
    """Parses a text GraphDef into a message, or raises InputError."""
    from google.protobuf import text_format  # slow to import, and seldom needed

    with explain_read_errors(path):
        if path.stat().st_size > limits.TEXT_GRAPH_BYTES:
            raise InputError(
                f"{path}: a text graph may have at most {limits.TEXT_GRAPH_BYTES >> 20} MiB. "
                "Save it in binary form, with as_text=False."
            )
        lines = map(_with_short_strings, decode_text(path.read_bytes()).split("\n"))
    try:
        proto = text_format.MergeLines(lines, GraphDef(), allow_unknown_field=skip_unknown_fields)
        GraphDef.FromString(proto.SerializeToString())  # applies the limit on nesting
    except (text_format.ParseError, ValueError) as error:
        cause = gist(error, 200)
    except (RecursionError, DecodeError):
        cause = f"it is nested more than {limits.NESTING} deep"
    else:
        return proto
    raise InputError(f"{path} is not a valid text graph: {cause}. Correct it, or export it again.")


def _with_short_strings(line: str) -> str:
    """Splits the long strings of a line into adjacent short ones, which protobuf joins again.

    Protobuf's tokenizer takes hundreds of bytes of memory for each escape in a string.
    """
    pieces, start, position = [], 0, 0
    while len(line) > _ESCAPES_AT_ONCE and (opening := _OPENING.search(line, position)):
        quote, position = opening[0], opening.end()
        if quote == "#":
            break
        while (piece := _PIECE[quote].match(line, position)) and piece.end() > position:
            if line.startswith("\\", position := piece.end()):
                pieces += [line[start:position], quote * 2]
                start = position
        position += 1
    return "".join([*pieces, line[start:]])

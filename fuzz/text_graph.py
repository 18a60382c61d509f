"""Fuzzes the reader of text graphs: `python -m fuzz.text_graph -max_total_time=600`."""

from pathlib import Path

from google.protobuf import text_format

from fuzz import engine

with engine.instrumented(__name__):
    from graphhalf.errors import InputError
    from graphhalf.graphdef.ir.schema import GraphDef
    from graphhalf.graphdef.ir.text_reading import parse_text
    from graphhalf.support.files import decode_text


def seeds() -> list[bytes]:
    escapes = r"\1\\\x4a\"b\'" * 900
    return [f"node {{ op: 'a#' name: {q}{escapes}{q} }} # \\\"".encode() for q in "'\""]


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted. Cutting its strings must not have changed it."""
    (path := folder / "model.pbtxt").write_bytes(data)
    try:
        graph = parse_text(path)
    except InputError:
        return False
    whole = text_format.Merge(decode_text(data), GraphDef())
    assert len({each.SerializeToString(deterministic=True) for each in (graph, whole)}) == 1
    return True


if __name__ == "__main__":
    engine.run(seeds(), read)

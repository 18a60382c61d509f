"""Writing a text graph."""

import re

from graphhalf.core.text_graphs import with_checksum
from graphhalf.graphdef.ir.schema import GraphDef

_PLAIN = re.compile(r"[\w./:^-]*", re.ASCII)


def render(proto: GraphDef) -> bytes:
    """Returns a graph as text that OpenCV reads, with a header that holds its checksum."""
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
    return with_checksum("".join(nodes).encode())

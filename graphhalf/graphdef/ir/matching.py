"""Recognizing a pattern of ops, written as nested tuples.

    ("Mul", "x", ("Rsqrt", "#variance"))

A tuple is an op and its inputs; `"Add|AddV2 sum"` allows either op and names the node. A word
names an input, which must be the same tensor wherever that word stands. `#` asks for a constant.
"""

from collections.abc import Collection
from typing import TypeAlias

from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, data_inputs, node_name

Pattern: TypeAlias = "str | tuple[Pattern, ...]"
_WIDENERS = ("Cast", "Dequantize")


class Match(dict[str, str]):
    """A successful match, which maps each word of the pattern to the reference of its tensor."""

    def __init__(self) -> None:
        self.nodes: dict[str, NodeDef] = {}
        """Every op of the pattern, by name."""


def match(
    scope: Scope, node: NodeDef, pattern: Pattern, through: Collection[str] = ("Identity",)
) -> Match | None:
    """Matches a pattern whose last op is `node`, skipping the ops in `through`, or returns None."""
    found = Match()

    def past(reference: str, skipped: Collection[str]) -> str:
        for _ in scope.nodes:  # a damaged graph may have a cycle
            source = scope.nodes.get(node_name(reference))
            if source is None or source.op not in skipped or not data_inputs(source):
                break
            reference = source.input[0]
        return reference.removesuffix(":0")

    def fits(reference: str, part: Pattern) -> bool:
        if isinstance(part, str):
            if part.startswith("#"):
                stored = scope.nodes.get(past(reference, (*through, *_WIDENERS)))
                if stored is None or stored.op != "Const":
                    return False
            return part == "#" or found.setdefault(part.lstrip("#"), reference) == reference
        op_names, _, word = str(part[0]).partition(" ")
        source = scope.nodes.get(reference)
        if source is None or source.op not in op_names.split("|"):
            return False
        found.nodes[source.name], inputs = source, data_inputs(source)
        return (
            (not word or fits(reference, word))
            and len(inputs) == len(part) - 1
            and all(
                fits(past(each, through), inner)
                for each, inner in zip(inputs, part[1:], strict=True)
            )
        )

    return found if fits(node.name, pattern) else None

"""The user's settings for how the result will be loaded."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from graphhalf.errors import InputError
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, attr, input_names
from graphhalf.graphdef.ir.text_reading import parse_text

# OpenCV ends a comment only at a line feed, and outside comments it reads only ASCII.
_COMMENT = re.compile(rb"#[^\r\n]*")
_UNREADABLE = re.compile(rb"[^\t\n\r -~]|\r(?!\n)")


@dataclass(frozen=True)
class OwnTextGraph:
    """A text graph that the user supplied with `--config`."""

    path: Path
    graph: Graph
    net: Scope
    """The net as OpenCV sees it: the layers of the text graph, with the model's Consts."""
    is_plain_text: bool
    """False if OpenCV cannot read the file as it is, because of its encoding or line endings."""


@dataclass(frozen=True)
class Slimming:
    """What `--slim` did to the graph, as far as later steps need to know."""

    named: frozenset[str]
    """The nodes that keep their names."""
    aliases: Mapping[str, tuple[str, ...]]
    """For each weight, the names of the nodes that gave its values in the original."""
    has_state: bool
    old_names: frozenset[str]
    """Every name in the original. No node with other values may take one of them."""


@dataclass(frozen=True)
class Deployment:
    """How the result will be loaded, and which of its nodes must stay as they are."""

    standalone: bool = False
    own_text_graph: OwnTextGraph | None = None
    outputs: frozenset[str] = frozenset()
    """Nodes whose values must not change, besides those that nothing reads."""
    is_frozen_here: bool = False
    """True if graphhalf froze the graph. A graph that came frozen keeps its structure."""
    keep: Sequence[str] = ()
    """Globs for the Consts that must not change, not even by taking a kernel's scales."""
    slimming: Slimming | None = None

    def aliases_of(self, weight: str) -> tuple[str, ...]:
        """Returns the other names that a weight had before slimming."""
        return self.slimming.aliases.get(weight, ()) if self.slimming else ()

    def reads(self, name: str) -> bool:
        """Returns whether the user's text graph reads the node `name`."""
        return bool(self.own_text_graph and self.own_text_graph.net.is_read(name))

    def constants_read(self, model: Scope) -> list[str]:
        """Returns the names of the model's nodes that the user's text graph reads."""
        own = self.own_text_graph.graph.main.nodes if self.own_text_graph else ()
        return [name for name in model.nodes if self.reads(name) and name not in own]


def read_text_graph(path: Path, model: Scope) -> OwnTextGraph:
    """Reads the user's text graph, and checks that it belongs to the model."""
    graph = Graph(str(path), parse_text(path, skip_unknown_fields=True))
    scope = graph.main
    if not scope.nodes:
        raise InputError(f"{path} has no nodes. --config takes the text graph that OpenCV loads.")
    for node in (node for node in scope.nodes.values() if node.op in ops.KERNEL_POSITIONS):
        for name in input_names(node):
            if name not in scope.nodes and name not in model.nodes:
                raise InputError(
                    f"{path}: {node.name} reads {name}, which is not in {model.graph.label}. "
                    "Name the text graph that was made for this model."
                )
    net = Graph(graph.label, payloads=model.graph.payloads)
    net.proto.node.extend(graph.proto.node)
    for node in net.proto.node:
        if node.op in ops.BATCH_NORMS:  # the two runtimes differ in the default
            node.attr["is_training"].b = attr(node, "is_training", "b", False)
    net.proto.node.extend(c.node for c in model.constants() if c.node.name not in scope.nodes)
    is_plain_text = not _UNREADABLE.search(_COMMENT.sub(b"", path.read_bytes()))
    return OwnTextGraph(path, graph, net.main, is_plain_text)

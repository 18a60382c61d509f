"""What the node forms of the codecs share."""

from dataclasses import dataclass, field
from typing import Protocol

from graphhalf.core.plan import Choice
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import control_inputs
from graphhalf.graphdef.weights.finding import UsedConstant

# Ample for a small node's op, type attributes, name suffixes and field headers.
_BARE_NODE_BYTES = 96


@dataclass(frozen=True)
class Draft:
    """The copies that a plan is carried out on."""

    graph: Graph
    own_text_graph: Graph | None
    rescaled: set[str] = field(default_factory=set)
    """The weights that have taken a kernel's scales."""


class StorageForm(Protocol):
    """Stores a Const in one codec, while all that read it still get float32."""

    def overhead(self, used: UsedConstant) -> int: ...

    def store(self, draft: Draft, used: UsedConstant, choice: Choice) -> Choice:
        """Returns the choice as it was carried out."""


def node_bytes(beside: NodeDef, names: int) -> int:
    """An upper bound for a new node that mentions so many names made from that of `beside`."""
    controls = sum(len(name.encode()) + 3 for name in control_inputs(beside))
    name_bytes = len(beside.name.encode()) + len("/uint8:output:0")
    return _BARE_NODE_BYTES + names * name_bytes + controls + len(beside.device)

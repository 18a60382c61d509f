"""What the storage classes of all codecs share."""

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
    """The copies of the graph and of the user's text graph on which a plan is carried out."""

    graph: Graph
    own_text_graph: Graph | None
    rescaled: set[str] = field(default_factory=set)
    """The weights that have taken a kernel's scales."""


class StorageForm(Protocol):
    """The interface for storing a Const in one codec, so that its readers still get float32."""

    def overhead(self, used: UsedConstant) -> int:
        """Returns an upper bound on the bytes that the decoding nodes add to the file."""

    def store(self, draft: Draft, used: UsedConstant, choice: Choice) -> Choice:
        """Stores the weight in the draft, and returns the choice as it was carried out."""


def node_bytes(beside: NodeDef, names: int) -> int:
    """Returns an upper bound on a new node's bytes, if it holds `names` names like `beside`'s."""
    controls = sum(len(name.encode()) + 3 for name in control_inputs(beside))
    name_bytes = len(beside.name.encode()) + len("/uint8:output:0")
    return _BARE_NODE_BYTES + names * name_bytes + controls + len(beside.device)

"""The names under which OpenCV holds a graph's values."""

from graphhalf.graphdef import ops
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.outputs import RESHAPES, SCORING, chain_back
from graphhalf.graphdef.scopes import Scope
from graphhalf.graphdef.signature import likely_outputs

_MERGED_BY_OPENCV = importer.STEPPED_OVER | ops.ADDITIONS | {"BatchToSpaceND", "Maximum"}


def layer_names(scope: Scope, name: str) -> list[str]:
    """The names under which OpenCV may hold this node's value, best first."""
    chain = chain_back(scope, name, _MERGED_BY_OPENCV)
    return [name] + [node.name for node in chain[1:]]


def outputs_of_text_graph(net: Scope) -> list[str]:
    """Those of a user's text graph. For a detector, the raw boxes and scores."""
    outputs = []
    for name in likely_outputs(net):
        node = net.nodes[name]
        sources = node.input[:2] if node.op == "DetectionOutput" else []
        chains = (chain_back(net, source, RESHAPES | SCORING) for source in sources)
        outputs += [chain[-1].name for chain in chains if chain] or [name]
    return outputs

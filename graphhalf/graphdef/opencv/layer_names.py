"""The names under which OpenCV holds a graph's values."""

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.scopes import Scope, data_inputs, node_name
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.ordering import execution_order
from graphhalf.graphdef.outputs import RESHAPES, SCORING, chain_back
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.signature import likely_outputs

_MERGED_BY_OPENCV = importer.STEPPED_OVER | ops.ADDITIONS | {"BatchToSpaceND", "Maximum"}
_NOT_LAYERS = importer.STEPPED_OVER | {"Pad", "Placeholder", "SpaceToBatchND"}


def layer_names(scope: Scope, name: str) -> list[str]:
    """Returns the names under which OpenCV may hold this node's value, the likeliest first."""
    chain = chain_back(scope, name, _MERGED_BY_OPENCV)
    return [name] + [node.name for node in chain[1:]]


def outputs_of_text_graph(net: Scope) -> list[str]:
    """Returns the outputs of a user's text graph. For a detector, the raw boxes and scores."""
    outputs = []
    for name in likely_outputs(net):
        node = net.nodes[name]
        sources = node.input[:2] if node.op == "DetectionOutput" else []
        chains = (chain_back(net, source, RESHAPES | SCORING) for source in sources)
        outputs += [chain[-1].name for chain in chains if chain] or [name]
    return outputs


def inner_layers(scope: Scope) -> list[str]:
    """Returns, in order, the nodes whose values both TensorFlow and OpenCV can be asked for."""
    shapes = Shapes(scope)
    order = execution_order({n: [*map(node_name, node.input)] for n, node in scope.nodes.items()})

    def is_merged(name: str) -> bool:
        readers = [edge.node for edge in scope.readers(name)]
        return scope.nodes[name].op in _NOT_LAYERS or any(
            reader.op in ("BatchToSpaceND", "BiasAdd", "Maximum")
            or (reader.op in ops.ADDITIONS and any(map(shapes.is_constant, data_inputs(reader))))
            for reader in readers
        )

    computed = (name for name in order if not shapes.is_constant(name))
    return [name for name in computed if len(shapes.of(name) or ()) > 1 and not is_merged(name)]

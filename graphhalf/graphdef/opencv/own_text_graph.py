"""A text graph that the user already has."""

from dataclasses import dataclass
from pathlib import Path

from graphhalf.errors import InputError
from graphhalf.graphdef import ops
from graphhalf.graphdef.graph import Graph
from graphhalf.graphdef.reading import parse_text
from graphhalf.graphdef.scopes import Scope, attr, data_inputs, node_name


@dataclass(frozen=True)
class Config:
    path: Path
    graph: Graph

    def with_constants(self, model: Scope) -> Scope:
        """The net as OpenCV sees it: these layers, on the model's Consts."""
        net = Graph(self.graph.label, payloads=model.graph.payloads)
        net.proto.node.extend(self.graph.proto.node)
        own = {node.name for node in net.proto.node}
        for node in net.proto.node:
            if node.op in ops.BATCH_NORMS:  # the two runtimes differ in the default
                node.attr["is_training"].b = attr(node, "is_training", "b", False)
        net.proto.node.extend(c.node for c in model.constants() if c.node.name not in own)
        return net.main


def read_config(path: Path, model: Scope) -> Config:
    graph = Graph(str(path), parse_text(path, skip_unknown_fields=True))
    scope = graph.main
    if not scope.nodes:
        raise InputError(f"{path} has no nodes. --config takes the text graph that OpenCV loads.")
    for node in (node for node in scope.nodes.values() if node.op in ops.KERNEL_POSITIONS):
        for name in map(node_name, data_inputs(node)):
            if name not in scope.nodes and name not in model.nodes:
                raise InputError(
                    f"{path}: {node.name} reads {name}, which is not in {model.graph.label}. "
                    "Name the text graph that was made for this model."
                )
    return Config(path, graph)

"""A graph as OpenCV's importer sees it: its layers in order, and the layout that it assumes.

OpenCV holds an image channels first, whatever the graph says. To translate an axis it tracks which
layout each tensor has in TensorFlow, by guessing from `data_format` attributes before and after it.
Where that guess is wrong, so is the result.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import Enum

from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.ordering import execution_order
from graphhalf.graphdef.schema import NodeDef
from graphhalf.graphdef.scopes import Scope, attr, data_inputs, node_name
from graphhalf.graphdef.shapes import Shapes
from graphhalf.graphdef.sizes import Shape
from graphhalf.graphdef.tensors import Constant


class Layout(Enum):
    NHWC, NCHW, PLANAR, UNKNOWN = range(4)


_DECLARED = {b"NHWC": Layout.NHWC, b"NCHW": Layout.NCHW}


@dataclass(eq=False, slots=True)
class Layer:
    node: NodeDef
    op: str
    shape: Shape | None
    """In TensorFlow."""
    stored: Constant | None = None
    """Set for a Const, or for the Dequantize of one."""
    inputs: list["Layer"] = field(default_factory=list)
    readers: list["Layer"] = field(default_factory=list)
    assumed: Layout = Layout.UNKNOWN
    is_transposed: bool = False
    """Whether OpenCV really holds it as NCHW, where TensorFlow holds it as NHWC."""

    @property
    def rank(self) -> int:
        return -1 if self.shape is None else len(self.shape)

    @property
    def kind(self) -> str:
        if self.rank == 4:
            return "an image" if self.is_transposed else "NCHW planes"
        names = {-1: "a tensor of unknown shape", 2: "a matrix", 3: "a sequence"}
        return names.get(self.rank, f"a tensor of rank {self.rank}")


def layers_of(net: Scope, stored: Scope, shapes: Shapes, *, is_alone: bool) -> Iterator[Layer]:
    """Each layer's assumed layout is settled as it is yielded, from those of its inputs."""
    layers = _connect(net, stored, shapes)
    for layer in layers.values() if is_alone else ():
        layer.op = "Add" if layer.op == "AddV2" else layer.op
    ordered = _in_order(layers, net)

    declared = {each: _DECLARED.get(attr(each.node, "data_format", "s")) for each in ordered}
    for layer in reversed(ordered):
        if own := declared[layer]:
            layer.assumed = _merged(layer.assumed, own)
        for source in layer.inputs if layer.assumed is not Layout.UNKNOWN else ():
            source.assumed = _merged(source.assumed, layer.assumed)
    for layer in (layer for layer in ordered if not layer.stored):
        given = {source.assumed for source in layer.inputs} - {Layout.UNKNOWN}
        if own := declared[layer]:
            layer.assumed = own
        elif given:
            layer.assumed = given.pop() if len(given) == 1 else Layout.UNKNOWN
        yield layer


def _in_order(layers: dict[str, Layer], net: Scope) -> list[Layer]:
    sources = {
        n: [x.node.name for x in each.inputs] for n, each in layers.items() if n in net.nodes
    }
    order = execution_order(sources)
    return [layers[name] for name in (*order, *(sources.keys() - set(order)))]


def _merged(held: Layout, offered: Layout) -> Layout:
    return offered if held in (Layout.UNKNOWN, offered) else Layout.UNKNOWN


def _connect(net: Scope, stored: Scope, shapes: Shapes) -> dict[str, Layer]:
    layers: dict[str, Layer] = {}
    resolved: dict[str, Layer] = {}

    def layer_for(name: str) -> Layer:
        passed = []
        while name not in resolved:
            node = net.nodes.get(name) or stored.nodes.get(name) or NodeDef(name=name, op="nothing")
            passed.append(name)
            if (
                node.op in importer.STEPPED_OVER
                and data_inputs(node)
                and len(passed) <= len(net.nodes)
            ):
                name = node_name(node.input[0])
            else:
                layer = Layer(node, node.op, shapes.of(name), _stored(node, stored))
                resolved[name] = layers[name] = layer
        resolved.update(dict.fromkeys(passed, resolved[name]))
        return resolved[name]

    for name, node in net.nodes.items():
        if node.op not in importer.STEPPED_OVER and not (layer := layer_for(name)).stored:
            layer.inputs = [layer_for(node_name(source)) for source in node.input]
            for source in layer.inputs:
                source.readers.append(layer)
    return layers


def _stored(node: NodeDef, stored: Scope) -> Constant | None:
    if node.op == "Dequantize" and attr(node, "mode", "s") == b"MIN_FIRST":
        parts = [stored.constant(stored.origin(node, position)) for position in range(3)]
        return parts[0] if all(parts) and parts[0] and parts[0].dtype == "quint8" else None
    return stored.constant(node)

"""A graph as OpenCV's importer sees it: its layers in order, and the layout that it assumes.

OpenCV holds an image channels first, whatever the graph says. To translate an axis it tracks which
layout each tensor has in TensorFlow, by guessing from `data_format` attributes before and after it.
Where that guess is wrong, so is the result.
"""

import sys
from collections.abc import Iterator
from dataclasses import dataclass, field
from enum import IntEnum
from itertools import chain

from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, node_name
from graphhalf.graphdef.ir.tensors import Constant
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.ordering import execution_order
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Shape


class Layout(IntEnum):
    """The layout that OpenCV assumes for a tensor. Integers hash quickly, and none is zero."""

    NHWC, NCHW, PLANAR, UNKNOWN = range(1, 5)


_DECLARED = {b"NHWC": Layout.NHWC, b"NCHW": Layout.NCHW}


@dataclass(eq=False, slots=True)
class Layer:
    """A node as OpenCV's importer sees it, linked to its inputs and its readers."""

    name: str
    node: NodeDef
    op: str
    shape: Shape | None
    """The shape of its output in TensorFlow."""
    stored: Constant | None = None
    """Set for a Const, or for the Dequantize of one."""
    inputs: list["Layer"] = field(default_factory=list)
    readers: list["Layer"] = field(default_factory=list)
    assumed: Layout = Layout.UNKNOWN
    is_transposed: bool = False
    """Whether OpenCV really holds it as NCHW, where TensorFlow holds it as NHWC."""

    @property
    def rank(self) -> int:
        """The number of axes, or -1 if the shape is unknown."""
        return -1 if self.shape is None else len(self.shape)

    @property
    def kind(self) -> str:
        """Words for what the layer gives, such as "a matrix", as used in the names of variants."""
        if self.rank == 4:
            return "an image" if self.is_transposed else "NCHW planes"
        names = {-1: "a tensor of unknown shape", 2: "a matrix", 3: "a sequence"}
        return names.get(self.rank, f"a tensor of rank {self.rank}")


def layers_of(net: Scope, stored: Scope, shapes: Shapes, *, is_alone: bool) -> Iterator[Layer]:
    """Yields the layers in OpenCV's order, each with the layout that OpenCV assumes for it.

    A layout is inferred from those of the inputs just before the layer is yielded.
    """
    layers = _connect(net, stored, shapes)
    for layer in layers:
        if is_alone and layer.op == "AddV2":
            layer.op = "Add"
    sources = {layer: layer.inputs for layer in layers if layer.name in net.nodes}
    ordered = chain(execution_order(sources), sources)  # any cycle comes last
    declared = {each: _DECLARED.get(attr(each.node, "data_format", "s")) for each in ordered}
    del layers, sources  # or this generator would hold them to its end
    for layer in reversed(declared):
        if own := declared[layer]:
            layer.assumed = _merged(layer.assumed, own)
        if layer.assumed is not Layout.UNKNOWN:
            for source in layer.inputs:
                source.assumed = _merged(source.assumed, layer.assumed)
    for layer in (layer for layer in declared if not layer.stored):
        given = {source.assumed for source in layer.inputs} - {Layout.UNKNOWN}
        if own := declared[layer]:
            layer.assumed = own
        elif given:
            layer.assumed = given.pop() if len(given) == 1 else Layout.UNKNOWN
        yield layer


def _merged(held: Layout, offered: Layout) -> Layout:
    return offered if held in (Layout.UNKNOWN, offered) else Layout.UNKNOWN


def _connect(net: Scope, stored: Scope, shapes: Shapes) -> list[Layer]:
    layers: list[Layer] = []
    resolved: dict[str, Layer] = {}

    def layer_for(name: str) -> Layer:
        passed: list[str] = []
        while (layer := resolved.get(name)) is None:
            node = net.nodes.get(name) or stored.nodes.get(name) or NodeDef(name=name, op="nothing")
            op = sys.intern(node.op)
            if op in importer.STEPPED_OVER and data_inputs(node) and len(passed) < len(net.nodes):
                passed.append(name)
                name = node_name(node.input[0])
            else:
                static = shapes.static(name)
                constant = _levels_of(node, stored) if op == "Dequantize" else static.stored
                resolved[name] = Layer(name, node, op, static.shape, constant)
                layers.append(resolved[name])
        for name in passed:
            resolved[name] = layer
        return layer

    for name, node in net.nodes.items():
        if node.op not in importer.STEPPED_OVER and not (layer := layer_for(name)).stored:
            layer.inputs = [layer_for(node_name(source)) for source in node.input[:]]
            for source in layer.inputs:
                source.readers.append(layer)
    return layers


def _levels_of(dequantize: NodeDef, stored: Scope) -> Constant | None:
    parts = [stored.constant(stored.origin(dequantize, position)) for position in range(3)]
    is_read = attr(dequantize, "mode", "s") == b"MIN_FIRST" and all(parts)
    return parts[0] if is_read and parts[0] and parts[0].dtype == "quint8" else None

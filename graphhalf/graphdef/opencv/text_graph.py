"""The text graph that lets OpenCV load a graph with Casts.

With a text graph, OpenCV takes the structure from the text alone and finds each Const in the
binary file by name. So the text holds the layers, wired straight to the stored weights, and as
Consts of its own whatever has to be computed from those.
"""

from collections.abc import Container
from dataclasses import dataclass
from itertools import chain

import numpy as np

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import GraphDef, NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, input_names, node_name, port_of
from graphhalf.graphdef.ir.tensors import Constant, has_content
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.clean_up import resolve_patterns, resolve_softmax
from graphhalf.graphdef.opencv.layouts import restate_layouts
from graphhalf.graphdef.opencv.ordering import file_order, has_cycle
from graphhalf.graphdef.opencv.standalone import is_weight_cast
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.precision.layout import is_vector
from graphhalf.support.text import listed

# Beyond these, the text would hold weights in full and undo the saving.
_MOST_MATRIX_VALUES, _MOST_VECTOR_VALUES = 1024, 2**16
_BATCH_NORM_DEFAULTS = {1: 1.0, 2: 0.0}  # by input: OpenCV uses them for a Const without content


class CannotCarry(Exception):
    """The graph needs something that a text graph cannot hold. The message says what."""


@dataclass(frozen=True)
class TextGraph:
    """A generated text graph, and whether it keeps the order of the inputs and outputs."""

    graph: Graph
    keeps_output_order: bool


def make_text_graph(graph: Graph, *, repair: bool = False) -> TextGraph:
    """Builds the text graph for a binary graph, or raises CannotCarry.

    With `repair`, layers that OpenCV would misread are replaced by equivalent ones.
    """
    return _Builder(graph, repair).build()


class _Builder:
    def __init__(self, binary: Graph, repair: bool) -> None:
        self._binary, self._repair = binary.main, repair
        self._scope = binary.main
        self._text = Graph("").main
        self._computed: dict[str, str] = {}
        self._resolved: dict[str, str] = {}
        casts = self._scope.with_op("Cast")
        self._weight_casts = {node.name for node in casts if is_weight_cast(self._scope, node)}

    def build(self) -> TextGraph:
        self._evaluator = ConstantEvaluator(self._scope)
        layers = self._layers(self._scope.nodes)
        sinks = set(layers).difference(map(node_name, chain.from_iterable(layers.values())))
        if self._repair or self._scope.with_op("Exp", "Pack", "Shape"):
            self._rewrite()
            layers = self._layers(self._scope.ancestors(sinks, data_only=True))
        nodes = self._scope.nodes
        if lacking := {nodes[name].op for name in layers if not self._is_layer(nodes[name])}:
            raise CannotCarry(f"it uses {listed(sorted(lacking))}")
        if not layers:
            raise CannotCarry("it has no input")
        if has_cycle(layers):
            raise CannotCarry("it has a cycle")
        for name, sources in layers.items():
            self._add_layer(name, sources)
        if self._repair:
            restate_layouts(self._binary, self._text)
        text = self._ordered(sinks)
        self._merge_batch_norms(text.graph.main)
        return text

    def _layers(self, needed: Container[str]) -> dict[str, list[str]]:
        """Returns the nodes that become layers, each with the tensors that it reads."""
        return {
            name: self._sources(node)
            for name, node in self._scope.nodes.items()
            if name in needed and not self._evaluator.is_constant(name) and self._is_kept(node)
        }

    def _is_kept(self, node: NodeDef) -> bool:
        return node.op != "NoOp" and not self._is_stepped_over(node)

    def _sources(self, node: NodeDef) -> list[str]:
        return [self._resolve(source) for source in data_inputs(node)]

    def _rewrite(self) -> None:
        self._scope = self._binary.graph.copy().main
        shapes = Shapes(self._scope)
        if self._repair:
            from graphhalf.graphdef.opencv.repairs import repair_text_graph  # seldom needed

            for node in self._scope.with_op("RealDiv", "Reshape"):
                resolve_softmax(self._scope, shapes, node)
            repair_text_graph(self._scope.graph, shapes)
        resolve_patterns(self._scope, shapes)
        self._evaluator, self._resolved = ConstantEvaluator(self._scope), {}

    def _merge_batch_norms(self, net: Scope) -> None:
        """Makes OpenCV merge x * a + b into one layer that is named after the sum.

        OpenCV does so by itself without a text graph. A separate sum would also fail on a batch in
        OpenCV 5.0.
        """
        computed = {*self._computed.values()}
        if not computed:
            return
        new_names: dict[str, str] = {}
        for mul in net.with_op("Mul"):
            edge = net.only_reader(mul.name)
            if edge is None or edge.node.op != "AddV2" or edge.position:
                continue
            operands = [net.constant(net.producer(node, 1)) for node in (mul, edge.node)]
            shapes = [each.shape for each in operands if each and each.node.name in computed]
            if len(shapes) == 2 and shapes[0] == shapes[1] and len(shapes[0]) == 1:
                edge.node.op, name = "Add", edge.node.name
                new_names |= {mul.name: name, name: self._scope.free_name(f"{name}/merged")}
        if new_names:
            net.rename_all(new_names)

    def _ordered(self, sinks: set[str]) -> TextGraph:
        nodes, inputs = self._text.nodes, {node.name for node in self._text.with_op("Placeholder")}
        if len(sinks) < 2 and len(inputs) < 2:
            return TextGraph(self._text.graph, True)
        plain = _Builder(self._binary.graph, repair=False)
        kept = filter(plain._is_kept, self._binary.node_list)
        original = {node.name: list(map(node_name, plain._sources(node))) for node in kept}
        sources = {name: input_names(node) for name, node in nodes.items()}
        order = file_order(original, sources, [inputs, sinks - inputs])
        ordered = GraphDef(node=[nodes[name] for name in order or nodes])
        return TextGraph(Graph("", ordered), bool(order))

    def _is_stepped_over(self, node: NodeDef) -> bool:
        if (op := node.op) != "Cast":
            return op in importer.STEPPED_OVER
        return node.name in self._weight_casts

    def _resolve(self, reference: str) -> str:
        """Returns the tensor that an input reads, after the nodes that OpenCV skips."""
        passed: dict[str, None] = {}
        while (name := node_name(reference)) not in self._resolved:
            node = self._scope.nodes[name]
            if not self._is_stepped_over(node):
                reference = f"{name}:{port}" if (port := port_of(reference)) else name
                break
            if name in passed or not (inputs := data_inputs(node)):
                raise CannotCarry(f"{name} leads nowhere")
            passed[name], reference = None, inputs[0]
        else:
            reference = self._resolved[name]
        for name in passed:
            self._resolved[name] = reference
        return reference

    def _is_layer(self, node: NodeDef) -> bool:
        if node.op in importer.LAYERS or node.op == "BatchToSpaceND":
            return True
        return node.op == "Maximum" and any(self._is_leak(node, position) for position in (0, 1))

    def _is_leak(self, maximum: NodeDef, position: int) -> bool:
        """Returns whether the node is Maximum(x * slope, x), which OpenCV reads as a leaky ReLU."""
        mul = self._scope.origin(maximum, position)
        if mul is None or mul.op != "Mul" or len(mul.input) < 2:
            return False
        other = self._scope.source(maximum, 1 - position)
        return any(
            self._scope.source(mul, side) == other and self._is_scalar(mul.input[1 - side])
            for side in (0, 1)
        )

    def _is_scalar(self, reference: str) -> bool:
        value = self._evaluator.value(reference)
        return value is not None and value.size == 1

    def _add_layer(self, name: str, sources: list[str]) -> None:
        node = self._scope.nodes[name]
        inputs = [self._input(node, position, source) for position, source in enumerate(sources)]
        if self._repair and self._has_transposed_kernel(node):
            # OpenCV ignores the attribute, but takes a kernel that comes first as transposed.
            self._text.add(name, node.op, inputs[::-1]).attr["kernel_comes_first"].b = True
            return
        layer = self._text.add(name, node.op, inputs)
        given, copied = node.attr, layer.attr
        for key in given:
            value = given[key]
            if value.HasField("tensor") and self._scope.graph.payload_for(
                value.tensor.tensor_content
            ):
                raise CannotCarry(f"{name} has a large attribute")
            if key[:1] != "_" or node.op == "Placeholder":
                copied[key].CopyFrom(value)
        if node.op in ("Add", "AddV2") and not self._repair:
            # OpenCV merges an Add, but not an AddV2, into the layer before it. Layers keep their
            # names if that happens where it did without a text graph: for a stored bias.
            is_bias = any(self._stored(node_name(source)) for source in inputs)
            layer.op = "Add" if is_bias else "AddV2"

    def _has_transposed_kernel(self, node: NodeDef) -> bool:
        flags = attr(node, "transpose_a", "b", False), attr(node, "transpose_b", "b", False)
        is_product = node.op == "MatMul" and flags == (False, True)
        return is_product and self._evaluator.is_constant(node.input[1])

    def _stored(self, name: str) -> NodeDef | None:
        node = self._binary.nodes.get(name) and self._scope.nodes.get(name)
        is_stored = node is not None and node.op in ("Const", "Dequantize")
        return node if is_stored and self._evaluator.is_constant(name) else None

    def _input(self, reader: NodeDef, position: int, reference: str) -> str:
        name = node_name(reference)
        if self._evaluator.is_constant(name):
            stored = self._stored(name)
            if stored is None or self._is_misread(stored, reader, position):
                return self._computed_constant(name)
        return reference

    def _is_misread(self, stored: NodeDef, reader: NodeDef, position: int) -> bool:
        """Returns whether OpenCV would read wrong values from a Const that is stored as a list.

        OpenCV does not repeat the last value of a list, and fails on an empty one.
        """
        if stored.op != "Const" or has_content(self._scope.graph, stored):
            return False
        constant = Constant(self._scope.graph, stored)
        default = _BATCH_NORM_DEFAULTS.get(position) if reader.op in ops.BATCH_NORMS else None
        is_ignored = default is not None and constant.is_list
        if not constant.is_numeric or (constant.stored_count == constant.count and not is_ignored):
            return False
        values = self._evaluator.value(stored.name)
        return default is None or values is None or not np.all(values == default)

    def _computed_constant(self, name: str) -> str:
        if name not in self._computed:
            values = self._evaluator.value(name)
            is_one_axis = values is not None and is_vector(values.shape)
            most = _MOST_VECTOR_VALUES if is_one_axis else _MOST_MATRIX_VALUES
            if values is None or values.size > most:
                raise CannotCarry(f"{name} is a large constant that has to be computed")
            # The name must not be in the binary file too.
            node = self._text.add(self._scope.free_name(f"{name}/folded"), "Const", [])
            make_constant(self._text, node, values)
            self._computed[name] = node.name
        return self._computed[name]

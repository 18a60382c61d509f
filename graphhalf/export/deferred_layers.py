"""Cutting a layer out of a graph, so that ONNX nodes of our own can fill the gap after tf2onnx."""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import onnx_ir as ir

from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.rewrites.pruning import make_placeholder
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.shapes.sizes import Shape
from graphhalf.onnx.building import Builder
from graphhalf.results import Input
from graphhalf.runtimes.tensorflow import tensor_name


class DeferredLayer(NamedTuple):
    """A layer that is cut out before tf2onnx runs, with the function that builds it in ONNX."""

    name: str
    taken: Sequence[str]
    """The graph's new outputs, which the layer read."""
    given: Sequence[str]
    """Its new inputs, which the layer gave."""
    build: Callable[[Builder, Sequence[ir.Value]], Sequence[ir.Value]]

    def fill(self, graph: ir.Graph) -> None:
        """Builds the layer in the converted graph, and removes its temporary inputs and outputs."""
        outputs, inputs = ({x.name: x for x in values} for values in (graph.outputs, graph.inputs))
        taken = [outputs[tensor_name(name)] for name in self.taken]
        for name, value in zip(
            self.given, self.build(Builder(graph, self.name), taken), strict=True
        ):
            graph.inputs.remove(old := inputs[tensor_name(name)])
            old.replace_all_uses_with(value)
        for value in taken:
            graph.outputs.remove(value)
            if (node := value.producer()) and not value.is_graph_output():
                # Of several outputs with one value, chance has decided whose name it got.
                value.name = f"{node.name}/taken__{len(graph.outputs)}"


def add_input(scope: Scope, shapes: Shapes, beside: NodeDef, shape: Shape) -> str:
    """Adds a Placeholder that stands for a deferred layer's result, and returns its name."""
    name = scope.add(f"{beside.name}/result", "Placeholder", []).name
    sizes = tuple(size if isinstance(size, int) else None for size in shape)
    make_placeholder(scope, Input(name, "float32", sizes))
    shapes.assume(name, shape)
    return name

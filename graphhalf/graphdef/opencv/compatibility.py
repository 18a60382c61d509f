"""In which releases of OpenCV a graph is known to run, with a text graph or alone."""

from collections.abc import Iterator
from dataclasses import replace

from graphhalf.core.releases import InputLayout, OpenCVCompatibility, findings_for
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.opencv.fusions import as_cleaned_up
from graphhalf.graphdef.opencv.net import Layer, Layout, layers_of
from graphhalf.graphdef.opencv.table import VARIANTS
from graphhalf.graphdef.opencv.variants import variant_of
from graphhalf.graphdef.opencv.variants.operands import UNSETTLED_INPUT
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.signature import is_channels_last

_PRODUCTS = ("multiplying by a tensor", "multiplying by one pixel", "dividing by a tensor")
_STORED = ("Const", "Dequantize")


def compatibility_of(binary: Scope, text_graph: Scope | None) -> OpenCVCompatibility:
    layers = list(named_layers(binary, text_graph))
    variants = [("", "a .pb"), *((layer.name, variant) for layer, variant in layers)]
    if text_graph:
        variants += (
            (name, "a Const in both files") for name in shared_constants(binary, text_graph)
        )
    inputs = [layer for layer, _ in layers if layer.op == "Placeholder" and layer.rank]
    if len(inputs) > 1:  # OpenCV then asks for shapes before it has seen them all
        products = (layer for layer, variant in layers if variant.startswith(_PRODUCTS))
        variants += ((layer.name, "a product in a net with several inputs") for layer in products)
    layouts = [InputLayout(x.name, _declared(x), x.is_transposed) for x in inputs]
    for layer, _ in layers:
        layer.inputs.clear()  # without their cycles, they are freed at once
    return replace(findings_for(variants, VARIANTS), inputs=sorted(layouts))


def named_layers(binary: Scope, text_graph: Scope | None) -> Iterator[tuple[Layer, str]]:
    net = text_graph or as_cleaned_up(binary)
    stored = binary if text_graph else net
    shapes = Shapes(net, stored)
    # For a product of tensors, OpenCV works out shapes from the inputs as it has declared them.
    operands = (node.input for node in net.with_op("Mul", "RealDiv"))
    asks_for_shapes = any(not any(map(shapes.is_constant, each)) for each in operands)
    for layer in layers_of(net, stored, shapes, is_alone=text_graph is None):
        if layer.op == "Placeholder":
            layer.is_transposed = layer.rank == 4 and is_channels_last(net, layer.name)
            if layer.is_transposed and asks_for_shapes and layer.assumed is not Layout.NHWC:
                yield layer, UNSETTLED_INPUT
                continue
        yield layer, variant_of(layer)


def shared_constants(binary: Scope, text_graph: Scope) -> list[str]:
    """OpenCV refuses a Const that is in both files."""
    names = (node.name for node in text_graph.with_op("Const", "Dequantize"))
    return [name for name in names if name in binary.nodes and binary.nodes[name].op in _STORED]


def _declared(layer: Layer) -> tuple[int | None, ...] | None:
    sizes = (size if isinstance(size, int) else None for size in layer.shape or ())
    return tuple(sizes) or None

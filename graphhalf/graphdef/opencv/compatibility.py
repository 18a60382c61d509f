"""Looking up each node of a graph in the table of variants, to find known faults."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from graphhalf.core.releases import RELEASES, InputLayout, KnownFault, OpenCVCompatibility
from graphhalf.graphdef.ir.scopes import Scope
from graphhalf.graphdef.opencv.fusions import as_cleaned_up
from graphhalf.graphdef.opencv.net import Layer, Layout, layers_of
from graphhalf.graphdef.opencv.table import ONE_AT_A_TIME, REFUSED, RIGHT, UNKNOWN, VARIANTS, WRONG
from graphhalf.graphdef.opencv.variants import variant_of
from graphhalf.graphdef.opencv.variants.operands import UNSETTLED_INPUT
from graphhalf.graphdef.shapes.shape_inference import Shapes
from graphhalf.graphdef.signature import is_channels_last

_PRODUCTS = ("multiplying by a tensor", "multiplying by one pixel", "dividing by a tensor")
_STORED = ("Const", "Dequantize")
_FILE = "a .pb"
_BY_GRAVITY = (RIGHT, ONE_AT_A_TIME, UNKNOWN, REFUSED, WRONG)
_WRITE_ONNX = "Write ONNX instead: --output model.onnx"
_TRY_ONNX = "Try ONNX, of which OpenCV reads more: --output model.onnx"


class Finding(NamedTuple):
    """A node whose variant the table does not list as right."""

    verdict: str
    node: str
    variant: str


class Findings(NamedTuple):
    """What the table says about one way of giving a graph to OpenCV."""

    by_release: Mapping[str, Finding]
    """The gravest finding in each release that has any."""
    inputs: Sequence[InputLayout] = ()
    gives_images: bool = False

    @property
    def likely_releases(self) -> list[str]:
        """The releases for which the table lists every node as right, on a batch of one."""
        doubted = {name for name, x in self.by_release.items() if x.verdict != ONE_AT_A_TIME}
        return [release for release in RELEASES if release not in doubted]

    def as_compatibility(
        self, remedy: str | None = None, old_names: Mapping[str, str] | None = None
    ) -> OpenCVCompatibility:
        """Returns the known faults and the suspects, under the names that nodes had originally."""
        faults, suspects = {}, {}
        for release, (verdict, name, variant) in self.by_release.items():
            suspects[release] = node = (old_names or {}).get(name, name)
            if variant == _FILE:
                faults[release] = KnownFault(None, "it reads no .pb", False, _WRITE_ONNX)
            elif verdict == WRONG:
                faults[release] = KnownFault(node, f"it miscomputes {variant}", True)
            elif verdict == REFUSED:
                faults[release] = KnownFault(node, f"it cannot run {variant}", False)
        return OpenCVCompatibility(
            faults, suspects, remedy or _TRY_ONNX, self.inputs, self.gives_images
        )


def findings_of(binary: Scope, text_graph: Scope | None) -> Findings:
    """Returns what the table says about a graph that OpenCV loads alone, or with a text graph."""
    layers = list(named_layers(binary, text_graph))
    variants = [("", _FILE), *((layer.name, variant) for layer, variant in layers)]
    if text_graph:
        variants += (
            (name, "a Const in both files") for name in shared_constants(binary, text_graph)
        )
    inputs = [layer for layer, _ in layers if layer.op == "Placeholder" and layer.rank]
    if len(inputs) > 1:  # OpenCV then asks for shapes before it has seen them all
        products = (layer for layer, variant in layers if variant.startswith(_PRODUCTS))
        variants += ((layer.name, "a product in a net with several inputs") for layer in products)
    layouts = [InputLayout(x.name, _declared(x), x.is_transposed) for x in inputs]
    ends = (x.shape for x, _ in layers if x.is_transposed and x.inputs and not x.readers)
    gives_images = any(shape and shape[1:3] != (1, 1) for shape in ends)
    for layer, _ in layers:
        layer.inputs.clear()  # without their cycles, they are freed at once
    return Findings(_gravest(variants), sorted(layouts), gives_images)


def _gravest(variants: Iterable[tuple[str, str]]) -> dict[str, Finding]:
    findings: dict[str, Finding] = {}
    gravity, seen = _BY_GRAVITY.index, set()
    for node, variant in variants:
        if variant not in seen:
            seen.add(variant)
            for release, verdict in zip(RELEASES, VARIANTS.get(variant, UNKNOWN * 5), strict=True):
                earlier = findings.get(release, Finding(RIGHT, "", ""))
                if earlier.variant != _FILE and gravity(verdict) > gravity(earlier.verdict):
                    findings[release] = Finding(verdict, node, variant)
    return findings


def named_layers(binary: Scope, text_graph: Scope | None) -> Iterator[tuple[Layer, str]]:
    """Yields each layer that OpenCV makes of the graph, with the name of its variant."""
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
    """Returns the names of the Consts that are in both files, which OpenCV refuses."""
    names = (node.name for node in text_graph.with_op("Const", "Dequantize"))
    return [name for name in names if name in binary.nodes and binary.nodes[name].op in _STORED]


def _declared(layer: Layer) -> tuple[int | None, ...] | None:
    sizes = (size if isinstance(size, int) else None for size in layer.shape or ())
    return tuple(sizes) or None

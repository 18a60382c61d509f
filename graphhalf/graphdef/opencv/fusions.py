"""Imitating the fusions that OpenCV applies to a graph that it loads without a text graph.

OpenCV replaces some fixed patterns with one layer each, and never checks their constants. A pattern
is fused here only if that layer computes what the pattern did. Otherwise its nodes stay, and are
reported as unsupported.
"""

from collections.abc import Callable

from graphhalf.graphdef.ir.editing import become
from graphhalf.graphdef.ir.matching import Match, Pattern, match
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, attr, data_inputs, node_name
from graphhalf.graphdef.opencv import clean_up, importer
from graphhalf.graphdef.shapes.shape_inference import Shapes

_ADD = "Add|AddV2"
_SIZE: Pattern = ("StridedSlice", ("Shape", "x"), "#", "#", "#")
_SCALE: Pattern = ("Mul scale", ("Rsqrt", (_ADD, "#variance", "#epsilon")), "#gamma")
_BATCH_NORM = (_ADD, ("Mul", "x", _SCALE), ("Sub", "#beta", ("Mul", "#mean", "scale")))
_NORMALISATION = (
    "Mul",
    "x",
    ("Rsqrt", ("Maximum", ("Sum sum", ("Square", "x"), "#axes"), "#floor")),
)
_STRIDED: Pattern = ("Mul", _SIZE, "#")
_GROWN: Pattern = (_ADD, _STRIDED, "#")

_Fusion = Callable[[Scope, Shapes, NodeDef, Match], bool]


def as_cleaned_up(binary: Scope) -> Scope:
    """Returns the graph as it is after OpenCV's fusions. The given graph is not changed."""
    if not binary.with_op("Exp", "Minimum", "NoOp", "Pack", "Rsqrt", "Shape"):
        return binary
    scope = binary.graph.copy().main
    places = {name: n for n, name in enumerate(scope.nodes)}
    shapes, fused_away = Shapes(scope), set[str]()
    if not scope.with_op("Merge", "Switch"):
        for node in scope.node_list:
            scope.set_inputs(node, data_inputs(node))
        fused_away.update(node.name for node in scope.with_op("NoOp"))
    for node in list(scope.node_list):
        for pattern, fuse in _FUSIONS:
            found = match(scope, node, pattern, importer.STEPPED_OVER)
            if found and _is_fused(scope, found, node, places) and fuse(scope, shapes, node, found):
                fused_away.update(found.nodes.keys() - {node.name})
                break
    scope.remove(fused_away)
    return scope


def _is_fused(scope: Scope, found: Match, last: NodeDef, places: dict[str, int]) -> bool:
    """Returns whether OpenCV can fuse the matched nodes without breaking the graph.

    OpenCV keeps the node that is last in the file, and drops the others whoever reads them.
    """
    inner = found.nodes.keys() - {last.name}
    readers = {edge.node.name for name in inner for edge in scope.readers(name)}
    operands = (
        scope.nodes[node_name(reference)] for word, reference in found.items() if word != "x"
    )
    return (
        all(places[name] < places[last.name] for name in inner)
        and readers <= found.nodes.keys()
        and all(node.op != "Dequantize" for node in operands)
    )


def _batch_norm(scope: Scope, shapes: Shapes, node: NodeDef, found: Match) -> bool:
    vectors = [found[name] for name in ("gamma", "beta", "mean", "variance")]
    epsilon, channels = shapes.scalar(found["epsilon"]), (shapes.of(node.name) or ())[-1:]
    if epsilon is None or any(shapes.of(vector) != channels for vector in vectors):
        return False
    become(scope, node, "FusedBatchNorm", found["x"], *vectors, epsilon=epsilon)
    return True


def _clip(scope: Scope, shapes: Shapes, node: NodeDef, found: Match) -> bool:
    low, high = shapes.scalar(found["low"]), shapes.scalar(found["high"])
    if low is not None and high is not None and not low <= high:
        return False
    become(scope, node, "ClipByValue", found["x"], found["low"], found["high"])
    return True


def _normalize(scope: Scope, shapes: Shapes, node: NodeDef, found: Match) -> bool:
    floor = shapes.scalar(found["floor"])
    if floor is None or floor > 1e-10 or not attr(scope.nodes[found["sum"]], "keep_dims", "b"):
        return False
    become(scope, node, "L2Normalize", found["x"], found["axes"])
    return True


def _flatten(scope: Scope, shapes: Shapes, node: NodeDef, found: Match) -> bool:
    return clean_up.resolve_reshape(scope, shapes, node) and node.op == "Flatten"


def _transposed(padding: bytes) -> _Fusion:
    def fuse(scope: Scope, shapes: Shapes, node: NodeDef, found: Match) -> bool:
        if attr(node, "padding", "s") != padding:
            return False
        return clean_up.resolve_output_shape(scope, shapes, node)

    return fuse


def _resolved(rule: Callable[[Scope, Shapes, NodeDef], bool]) -> _Fusion:
    return lambda scope, shapes, node, found: rule(scope, shapes, node)


_FUSIONS: list[tuple[Pattern, _Fusion]] = [
    (_BATCH_NORM, _batch_norm),
    (("Reshape", "x", ("Pack", ("StridedSlice", "#", "#", "#", "#"), "#")), _flatten),
    (("Reshape", "x", ("Pack", _SIZE, "#")), _flatten),
    (("Reshape", "x", ("Pack", "#", ("Prod", _SIZE, "#"))), _flatten),
    (("Reshape", "x", ("Pack", _SIZE, "#", "#", "#")), _resolved(clean_up.resolve_reshape)),
    (clean_up.DECOMPOSED_SOFTMAX, _resolved(clean_up.resolve_softmax)),
    (clean_up.RESHAPED_SOFTMAX, _resolved(clean_up.resolve_softmax)),
    (_NORMALISATION, _normalize),
    (("Maximum", ("Minimum", "x", "#high"), "#low"), _clip),
    (
        ("Conv2DBackpropInput", ("Pack", _SIZE, _STRIDED, _STRIDED, "#"), "#kernel", "x"),
        _transposed(b"SAME"),
    ),
    (
        ("Conv2DBackpropInput", ("Pack", _SIZE, _GROWN, _GROWN, "#"), "#kernel", "x"),
        _transposed(b"VALID"),
    ),
    (("ResizeBilinear|ResizeNearestNeighbor", "x", _STRIDED), _resolved(clean_up.resolve_resize)),
]

"""Rewriting a graph, before it is converted, into the ops that OpenCV runs correctly as ONNX."""

from collections.abc import Sequence

from graphhalf.export.deferred_layers import DeferredLayer
from graphhalf.export.large_kernels import defer_large_kernels
from graphhalf.export.ops.layers import HAS_USUAL_SIZE
from graphhalf.export.recurrent import defer_loops
from graphhalf.export.resizes import defer_resizes
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import NodeDef
from graphhalf.graphdef.ir.scopes import Scope, int_list
from graphhalf.graphdef.opencv.repairs import FOR_ANY_IMPORTER
from graphhalf.graphdef.rewrites import each_node
from graphhalf.graphdef.rewrites.copies import bypass_copies
from graphhalf.graphdef.rewrites.dense_layers import convolve_instead_of_multiplying
from graphhalf.graphdef.rewrites.einsums import multiply_instead_of_einsum
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.rewrites.reshape_targets import fix_reshape_targets
from graphhalf.graphdef.rewrites.reversals import gather_instead_of_reversing
from graphhalf.graphdef.rewrites.transposed_convolutions import has_usual_open_size
from graphhalf.graphdef.shapes.shape_inference import Shapes


@each_node(["Conv2DBackpropInput"])
def _mark_usual_sizes(scope: Scope, shapes: Shapes, node: NodeDef) -> bool:
    """Tells the conversion, which cannot follow open sizes, that a constant padding will do."""
    is_plain = set(int_list(node, "dilations")) <= {1} and not int_list(node, "explicit_paddings")
    if is_plain and has_usual_open_size(shapes, node):
        node.attr[HAS_USUAL_SIZE].b = True
    return False


_BEFORE_CONVERSION = (
    *FOR_ANY_IMPORTER,
    convolve_instead_of_multiplying,
    multiply_instead_of_einsum,
    gather_instead_of_reversing,
    fix_reshape_targets,
    _mark_usual_sizes,
)


def repair_before_conversion(graph: Graph, io_names: Sequence[str]) -> list[DeferredLayer]:
    """Rewrites the graph in place. Returns the layers that are built only after tf2onnx."""
    shapes = Shapes(graph.main)
    bypass_copies(graph, io_names)
    deferred = list(defer_loops(graph, shapes))
    for rewrite in _BEFORE_CONVERSION:
        rewrite(graph, shapes)
    deferred += defer_resizes(graph.main, shapes)
    kept = [*io_names, *(name for layer in deferred for name in (*layer.taken, *layer.given))]
    prune(graph, kept)
    return [*deferred, *defer_large_kernels(graph, kept)]

"""Rewriting a graph, before it is converted, into the ops that OpenCV runs correctly as ONNX."""

from collections.abc import Sequence

from graphhalf.export.deferred_layers import DeferredLayer
from graphhalf.export.large_kernels import defer_large_kernels
from graphhalf.export.recurrent import defer_loops
from graphhalf.export.resizes import defer_resizes
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.opencv.repairs import FOR_ANY_IMPORTER
from graphhalf.graphdef.rewrites.copies import bypass_copies
from graphhalf.graphdef.rewrites.dense_layers import convolve_instead_of_multiplying
from graphhalf.graphdef.rewrites.einsums import multiply_instead_of_einsum
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.rewrites.reshape_targets import fix_reshape_targets
from graphhalf.graphdef.rewrites.reversals import gather_instead_of_reversing
from graphhalf.graphdef.shapes.shape_inference import Shapes

_BEFORE_CONVERSION = (
    *FOR_ANY_IMPORTER,
    convolve_instead_of_multiplying,
    multiply_instead_of_einsum,
    gather_instead_of_reversing,
    fix_reshape_targets,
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

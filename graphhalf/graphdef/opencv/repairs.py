"""The rewrites that put ordinary layers in the forms that OpenCV computes correctly, in order."""

from collections.abc import Sequence

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.rewrites import Rewrite
from graphhalf.graphdef.rewrites.arithmetic import simplify_arithmetic, take_square_roots
from graphhalf.graphdef.rewrites.broadcasts import spread_operands
from graphhalf.graphdef.rewrites.channel_sums import convolve_channel_sums
from graphhalf.graphdef.rewrites.constant_operands import reshape_constant_operands
from graphhalf.graphdef.rewrites.copies import bypass_copies
from graphhalf.graphdef.rewrites.dense_layers import (
    convolve_instead_of_multiplying,
    multiply_as_matrices,
)
from graphhalf.graphdef.rewrites.dilated_sequences import dilate_sequences_as_images
from graphhalf.graphdef.rewrites.dilations import dilate_through_the_batch
from graphhalf.graphdef.rewrites.extremes import compare_with_eltwise, replace_extremes
from graphhalf.graphdef.rewrites.group_norms import normalize_groups_in_place
from graphhalf.graphdef.rewrites.images import reach_images_through_nchw
from graphhalf.graphdef.rewrites.large_activations import bypass_softplus, clip_before_tanh
from graphhalf.graphdef.rewrites.layer_norms import decompose_layer_norms
from graphhalf.graphdef.rewrites.names import name_last_layers
from graphhalf.graphdef.rewrites.narrow_images import pad_narrow_images
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.rewrites.reductions import replace_reductions
from graphhalf.graphdef.rewrites.reshape_targets import fix_reshape_targets
from graphhalf.graphdef.rewrites.shifts import add_vectors_as_biases
from graphhalf.graphdef.rewrites.slices import slice_plainly
from graphhalf.graphdef.rewrites.softmax_axes import name_softmax_axes
from graphhalf.graphdef.rewrites.sums import sum_with_add_n
from graphhalf.graphdef.rewrites.tensordot import multiply_without_reshaping
from graphhalf.graphdef.rewrites.transposed_convolutions import compute_shape_as_keras_2
from graphhalf.graphdef.rewrites.transposed_kernels import store_kernels_transposed
from graphhalf.graphdef.rewrites.transposed_scales import separate_transposed_scales
from graphhalf.graphdef.rewrites.upsampling import resize_instead_of_tile
from graphhalf.graphdef.shapes.shape_inference import Shapes

FOR_ANY_IMPORTER = (resize_instead_of_tile, multiply_without_reshaping, decompose_layer_norms)
_NEWER = (
    normalize_groups_in_place,
    dilate_sequences_as_images,
    pad_narrow_images,
    convolve_channel_sums,
    bypass_softplus,
    clip_before_tanh,
)
_FOR_THE_TENSORFLOW_IMPORTER = (
    simplify_arithmetic,
    replace_extremes,
    dilate_through_the_batch,
    slice_plainly,
    replace_reductions,
    spread_operands,
    reshape_constant_operands,
    fix_reshape_targets,
    reach_images_through_nchw,
    add_vectors_as_biases,
    sum_with_add_n,
)


def repair_frozen_graph(
    graph: Graph, io_names: Sequence[str], *, is_standalone: bool, with_newer: bool = True
) -> None:
    """Repairs a graph that graphhalf froze, and so may change as it likes.

    Without `with_newer`, its weights are those that a plan of version 3 or older lists.
    """
    rewrites = [
        *FOR_ANY_IMPORTER,
        convolve_instead_of_multiplying,
        multiply_as_matrices,
        store_kernels_transposed,
        *(_NEWER if with_newer else ()),
        *_FOR_THE_TENSORFLOW_IMPORTER,
        *([separate_transposed_scales] if with_newer else ()),
        compute_shape_as_keras_2,
    ]
    apply_rewrites(graph, io_names, [*rewrites, name_softmax_axes] if is_standalone else rewrites)
    name_last_layers(graph, io_names)
    graph.main.sort()  # OpenCV recognizes a pattern only if its last node comes last


def repair_text_graph(graph: Graph, shapes: Shapes) -> None:
    """Repairs the copy that a text graph is made of, in which no stored weight can change."""
    for rewrite in (*FOR_ANY_IMPORTER, multiply_as_matrices, *_FOR_THE_TENSORFLOW_IMPORTER):
        rewrite(graph, shapes)
    for rewrite in (compare_with_eltwise, take_square_roots, name_softmax_axes):
        rewrite(graph, shapes)


def apply_rewrites(graph: Graph, io_names: Sequence[str], rewrites: Sequence[Rewrite]) -> None:
    """Applies the rewrites in turn, and removes what each leaves unread."""
    shapes = Shapes(graph.main)
    for rewrite in rewrites:
        if rewrite(graph, shapes):
            bypass_copies(graph, io_names)
            prune(graph, io_names)
            shapes = Shapes(graph.main)  # a name that was dropped can be given again

"""The list of the repairs for ONNX, in the order in which they are applied."""

from collections.abc import Container, Iterable

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs import (
    average_padding,
    backward_slice,
    batch_norm_folding,
    boolean_constant,
    broadcast_residual,
    cast_like,
    ceil_mode,
    composite_op,
    concat_axis,
    concat_of_input,
    constant_branch,
    constant_folding,
    depthwise_padding,
    dilated_pooling,
    dynamic_quantization,
    einsum,
    empty_concat_part,
    empty_split_part,
    false_fusion,
    float16_arithmetic,
    gather_nd,
    gather_per_sample,
    global_pooling,
    hard_sigmoid_gate,
    integer_division,
    kernel_shape,
    large_softplus,
    large_tanh,
    local_function,
    log_softmax,
    logic,
    lp_normalization,
    lp_pooling,
    many_reduced_axes,
    mean_of_tensors,
    named_batch,
    old_resize,
    open_expansion,
    pixel_shuffle,
    pointwise_padding,
    prelu_axis,
    quantized_operator,
    recurrent_direction,
    reduction_of_one,
    reshape_target,
    resize_by_gathering,
    resize_defaults,
    resize_of_one_pixel,
    resize_target,
    same_padding,
    shared_constant,
    single_channel_operand,
    skipped_cast,
    softmax_axes,
    special_values,
    squeeze_to_matrix,
    squeezed_axes,
    stacked_kernel,
    static_quantization,
    tile,
    transposed_1d,
    transposed_batch_norm,
    transposed_dilation,
    transposed_padding,
    triangle,
    uneven_split,
    unusual_padding,
    vector_kernel,
    vector_operand,
    zero_state,
)
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.results import RepairResult

REPAIRS = (
    # Nodes that hide others, so that the later repairs see those.
    local_function.REPAIR,
    constant_branch.REPAIR,
    float16_arithmetic.REPAIR,
    dynamic_quantization.REPAIR,
    quantized_operator.REPAIR,
    static_quantization.REPAIR,
    composite_op.REPAIR,
    cast_like.REPAIR,
    kernel_shape.REPAIR,
    # Shape arithmetic.
    constant_folding.REPAIR,
    gather_per_sample.REPAIR,
    zero_state.REPAIR,
    reshape_target.REPAIR,
    open_expansion.REPAIR,
    resize_target.REPAIR,
    squeeze_to_matrix.REPAIR,
    squeezed_axes.REPAIR,
    # Convolutions and poolings.
    transposed_dilation.REPAIR,
    transposed_padding.REPAIR,
    transposed_1d.REPAIR,
    lp_pooling.REPAIR,
    same_padding.REPAIR,
    depthwise_padding.REPAIR,
    pointwise_padding.REPAIR,
    dilated_pooling.REPAIR,
    ceil_mode.REPAIR,
    average_padding.REPAIR,
    global_pooling.REPAIR,
    # Resizing.
    old_resize.REPAIR,
    resize_of_one_pixel.REPAIR,
    resize_defaults.REPAIR,
    resize_by_gathering.REPAIR,
    # Other layers.
    recurrent_direction.REPAIR,
    unusual_padding.REPAIR,
    backward_slice.REPAIR,
    uneven_split.REPAIR,
    empty_concat_part.REPAIR,
    empty_split_part.REPAIR,
    tile.REPAIR,
    pixel_shuffle.REPAIR,
    gather_nd.REPAIR,
    concat_axis.REPAIR,
    einsum.REPAIR,
    vector_kernel.REPAIR,
    stacked_kernel.REPAIR,
    prelu_axis.REPAIR,
    softmax_axes.REPAIR,
    log_softmax.REPAIR,
    lp_normalization.REPAIR,
    mean_of_tensors.REPAIR,
    reduction_of_one.REPAIR,
    many_reduced_axes.REPAIR,
    triangle.REPAIR,
    special_values.REPAIR,
    integer_division.REPAIR,
    skipped_cast.REPAIR,
    logic.REPAIR,
    large_softplus.REPAIR,
    large_tanh.REPAIR,
    vector_operand.REPAIR,
    # The constants that the repairs above have added.
    constant_folding.REPAIR,
    boolean_constant.REPAIR,
    shared_constant.REPAIR,
    # These depend on a node's neighbors, and so come last.
    hard_sigmoid_gate.REPAIR,
    false_fusion.REPAIR,
    transposed_batch_norm.REPAIR,
    batch_norm_folding.REPAIR,
    broadcast_residual.REPAIR,
    single_channel_operand.REPAIR,
    concat_of_input.REPAIR,
)

_FOR_EVERY_CONVERSION = (
    *("concat_axis", "global_pooling", "same_padding", "single_channel_operand"),
    *("squeeze_to_matrix", "transposed_padding"),
)


def repairs_named(names: Container[str] | None, is_slimmed_later: bool = False) -> list[Repair]:
    """Returns the repairs with these names, in order. None stands for all.

    Slimming folds a batch norm into its ConvTranspose, which is better than keeping them apart.
    """
    needless = transposed_batch_norm.REPAIR if is_slimmed_later else None
    named = (repair for repair in REPAIRS if names is None or repair.name in names)
    return [repair for repair in named if repair is not needless]


def repairs_for_conversion(names: Container[str] | None) -> list[Repair]:
    """Returns the repairs for a model from TensorFlow. Some need not be named.

    None of them is inexact, and the names of its open sizes are not the user's own.
    """
    named = repairs_named(names)
    chosen = (each for each in REPAIRS if each in named or each.name in _FOR_EVERY_CONVERSION)
    return [named_batch.REPAIR, *(each for each in chosen if each.is_exact)]


def repair_model(
    model: ir.Model, repairs: Iterable[Repair] = REPAIRS, optional_inputs: Container[str] = ()
) -> list[RepairResult]:
    """Repairs the main graph in place. Its nodes must be in an order that can be run.

    The defaults of the `optional_inputs` are not taken for constants.
    """
    editor = Editor(model, optional_inputs)
    return [
        RepairResult(repair.name, node, repair.description, repair.is_exact)
        for repair in repairs
        for node in repair.apply(editor)
    ]

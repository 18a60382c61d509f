"""The conditions under which tf2onnx may replace a pattern of TensorFlow ops with one ONNX op."""

from collections.abc import Callable
from typing import Any

from onnx import TensorProto

from graphhalf.export.ops.node import constant_of

UNSOUND_REWRITERS = {
    "rewrite_dropout",  # it takes the noise out of dropout that is active
    "rewrite_eye",  # it drops the batch
    "rewrite_random_normal",  # these three give every node the same seed
    "rewrite_random_uniform",
    "rewrite_random_uniform_fold_const",
    "rewrite_transpose",  # it takes any computed order for a reversal
}


def _has_same_layout(match: Any) -> bool:
    return bool(match.get_op("biasadd").data_format == match.get_op("conv").data_format)


def _has_no_padding(match: Any) -> bool:
    return bool(match.get_op("conv").get_attr_value("padding") == b"VALID")


def _is_plain_dilation(match: Any) -> bool:
    conv, start, end = map(match.get_op, ("conv", "space_to_batch", "batch_to_space"))
    inner = filter(None, map(match.get_op, ("conv", "expand", "squeeze")))
    steps = {*conv.get_attr_value("strides"), *conv.get_attr_value("dilations", [1])}
    return (
        steps == {1}
        and not conv.data_format.startswith("NC")
        and all(len(conv.graph.find_output_consumers(node.output[0])) == 1 for node in inner)
        and (
            (start.inputs[2].is_const() and end.inputs[2].is_const())
            or _only_fills_blocks(start.inputs[2])
        )
    )


def _only_fills_blocks(node: Any) -> bool:
    """Whether computed paddings are only the remainders that make each size a whole block."""
    if node.is_const():
        return not node.get_tensor_value(as_list=False).any()
    if node.type in ("Add", "AddV2", "Pack"):
        return all(map(_only_fills_blocks, node.inputs))
    if node.type == "ConcatV2":
        return all(map(_only_fills_blocks, node.inputs[:-1]))
    if node.type in ("ExpandDims", "Identity", "StridedSlice"):
        return _only_fills_blocks(node.inputs[0])
    return bool(node.type == "FloorMod")


def _keeps_own_batch(match: Any) -> bool:
    measured = match.get_op("slice").inputs[0]
    return bool(measured.type != "Shape" or measured.input[0] == match.get_op("reshape").input[0])


def _is_float_scalar(name: str) -> Callable[[Any], bool]:
    def check(match: Any) -> bool:
        node = match.get_op(name)
        values = constant_of(node.graph, node.output[0])
        is_float = node.graph.get_dtype(node.output[0]) in (TensorProto.FLOAT, TensorProto.FLOAT16)
        return is_float and values is not None and values.ndim == 0

    return check


CONDITIONS: dict[str, Callable[[Any], bool]] = {
    "conv2d_with_add_rewriter": _has_same_layout,
    "conv2d_with_pad_rewriter": _has_no_padding,
    "conv_dilations_rewriter": _is_plain_dilation,
    "flatten_rewriter": _keeps_own_batch,
    "leakyrelu_rewriter": _is_float_scalar("alpha"),
    "thresholded_relu_rewriter": _is_float_scalar("theta"),
}
"""For a module of tf2onnx's rewriters: what must hold of a match, beyond what it checks itself."""

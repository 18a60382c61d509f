"""Naming the variant of each layer: its op, and all that decides whether OpenCV gets it right.

Each function in this folder returns such a name, and records on the layer how OpenCV holds the
result. A name that `opencv/table.py` lacks counts as unsupported, so an unusual case only has to
change the name.
"""

from collections.abc import Callable

from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.opencv.net import Layer
from graphhalf.graphdef.opencv.variants import arithmetic, layers, moving
from graphhalf.graphdef.opencv.variants.operands import CONVOLUTIONS, along, integers, is_short


def variant_of(layer: Layer) -> str:
    """Returns the name of a layer's variant, and records how OpenCV holds its output."""
    data = [source for source in layer.inputs if not source.stored]
    if data:
        layer.is_transposed = data[0].is_transposed and layer.rank == 4
    if layer.op not in _VARIANTS:
        return layer.op
    if any(source.op == "NoOp" for source in data):
        return f"{layer.op} with a control input"
    if layer.op not in _WITHOUT_SHAPES and any(x.shape is None for x in (layer, *layer.inputs)):
        return f"{layer.op} on a tensor of unknown shape"
    if layer.op not in ops.BATCH_NORMS and any(is_short(x) for x in layer.inputs if x.stored):
        return f"{layer.op} with a Const that does not store all its values"
    try:
        return _VARIANTS[layer.op](layer, *layer.inputs)
    except (TypeError, ValueError, IndexError):
        return f"{layer.op} with inputs of an unusual kind"


_WITHOUT_SHAPES = ("ConcatV2", "DetectionOutput", "Placeholder", "PriorBox")
_VARIANTS: dict[str, Callable[..., str]] = {
    **dict.fromkeys(ops.ACTIVATIONS, layers.activation),
    **dict.fromkeys(CONVOLUTIONS, layers.convolution),
    **dict.fromkeys(("AvgPool", "MaxPool"), layers.pooling),
    **dict.fromkeys(("FusedBatchNorm", "FusedBatchNormV3"), layers.batch_norm),
    **dict.fromkeys(
        ("Add", "AddN", "AddV2", "BiasAdd", "Mul", "RealDiv", "Sub"), arithmetic.arithmetic
    ),
    **dict.fromkeys(("Flatten", "Squeeze"), moving.flatten),
    **dict.fromkeys(("MirrorPad", "Pad"), moving.pad),
    **dict.fromkeys(ops.RESIZES, layers.resize),
    **dict.fromkeys(("Max", "Mean", "Sum"), layers.reduce),
    **dict.fromkeys(("DetectionOutput", "PriorBox"), layers.detection),
    "BatchToSpaceND": moving.batch_to_space,
    "ClipByValue": layers.clip,
    "ConcatV2": moving.concat,
    "Conv2DBackpropInput": layers.transposed_convolution,
    "Eltwise": arithmetic.extreme,
    "L2Normalize": layers.normalize,
    "LRN": lambda layer, x: f"LRN of {x.kind}",
    "MatMul": layers.matrix_product,
    "Maximum": arithmetic.maximum,
    "Placeholder": layers.placeholder,
    "Reshape": moving.reshape,
    "Slice": moving.sliced,
    "Softmax": layers.softmax,
    "SpaceToBatchND": moving.space_to_batch,
    "Split": lambda layer, axis, x: along(layer, x, integers(axis, as_list=True)[0]),
    "StridedSlice": moving.strided_slice,
    "Transpose": moving.transpose,
}

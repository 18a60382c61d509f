"""Spelling ordinary layers in the ways that OpenCV's ONNX importer computes correctly."""

from collections.abc import Mapping, Sequence

import numpy as np
import onnx_ir as ir

from graphhalf.export.deferred_layers import Builder, DeferredLayer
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
from graphhalf.onnx.shapes import Sizes, inferred_shapes, is_map_of, sizes_of

_BEFORE_CONVERSION = (
    *FOR_ANY_IMPORTER,
    convolve_instead_of_multiplying,
    multiply_instead_of_einsum,
    gather_instead_of_reversing,
    fix_reshape_targets,
)
_AS_REDUCTIONS = {"GlobalAveragePool": "ReduceMean", "GlobalMaxPool": "ReduceMax"}


def repair_before_conversion(graph: Graph, io_names: Sequence[str]) -> list[DeferredLayer]:
    shapes = Shapes(graph.main)
    bypass_copies(graph, io_names)
    deferred = list(defer_loops(graph, shapes))
    for rewrite in _BEFORE_CONVERSION:
        rewrite(graph, shapes)
    deferred += defer_resizes(graph.main, shapes)
    kept = [*io_names, *(name for layer in deferred for name in (*layer.taken, *layer.given))]
    prune(graph, kept)
    return [*deferred, *defer_large_kernels(graph, kept)]


def repair_after_conversion(model: ir.Model) -> None:
    for node in [node for node in model.graph if node.op_type == "ConvTranspose"]:
        _pad_evenly(model.graph, node)
    for value in model.graph.inputs:
        if value.shape is not None and len(value.shape) == 2 and sizes_of(value)[0] is None:
            # If a matrix's batch has a name, OpenCV 4 takes every size in the model to be open.
            value.shape = ir.Shape([None, value.shape[1]])
    shapes = inferred_shapes(model)
    for node in list(model.graph):
        if node.op_type in ("Add", "Div", "Mul", "Sub"):
            _expand_maps(model.graph, node, shapes)
        elif node.attributes.get_string("auto_pad") == "SAME_UPPER":
            _pad_explicitly(node)
        elif node.op_type in _AS_REDUCTIONS:
            _reduce_instead(node, shapes[node.inputs[0].name or ""] if node.inputs[0] else ())
        elif node.op_type == "Squeeze":
            _flatten_instead(node, shapes)
        elif node.op_type == "Concat" and (rank := len(shapes[node.outputs[0].name or ""])):
            # OpenCV 4 misreads an axis that is counted from the end.
            node.attributes["axis"] = ir.AttrInt64("axis", node.attributes["axis"].as_int() % rank)


def _pad_evenly(graph: ir.Graph, node: ir.Node) -> None:
    """OpenCV 4 refuses other pads here. Both sides get the smaller one, and a Slice follows."""
    pads = np.reshape(node.attributes.get_ints("pads", ()), (2, -1))
    if np.array_equal(*pads) or pads[0].min() < 0 or "output_padding" in node.attributes:
        return
    even = pads.min(0).clip(0)
    starts, io_names = pads - even
    node.attributes["pads"] = ir.AttrInt64s("pads", even.tolist() * 2)
    if io_names.min() < 0:
        node.attributes["output_padding"] = ir.AttrInt64s(
            "output_padding", (-io_names).clip(0).tolist()
        )
    if starts.any() or io_names.max() > 0:
        whole, readers = node.outputs[0], list(node.outputs[0].uses())
        stops, axes = np.where(io_names > 0, -io_names, 2**31 - 1), 2 + np.arange(len(io_names))
        cropped = Builder(graph, node.name or "").op("Slice", whole, starts, stops, axes)
        for reader, position in readers:
            reader.replace_input_with(position, cropped)
        cropped.type, cropped.shape, whole.shape = whole.type, whole.shape, None
        if whole.is_graph_output():
            graph.outputs[graph.outputs.index(whole)] = cropped
            cropped.name, whole.name = whole.name, cropped.name


def _expand_maps(graph: ir.Graph, node: ir.Node, shapes: Mapping[str, Sizes]) -> None:
    """OpenCV 5.0 cannot spread a map of one channel over a convolution's result."""
    sizes = [shapes.get(value.name or "", ()) if value else () for value in node.inputs]
    for position, (own, other) in enumerate(zip(sizes, sizes[::-1], strict=True)):
        if (
            is_map_of(own, other)
            and (value := node.inputs[position])
            and not value.is_initializer()
        ):
            spread = Builder(graph, node.name or "").op("Expand", value, [1, other[1] or 1, 1, 1])
            node.replace_input_with(position, spread)


def _flatten_instead(squeeze: ir.Node, shapes: Mapping[str, Sizes]) -> None:
    """OpenCV 4 fixes the batch at one in a Squeeze, as follows a global pooling."""
    axes = squeeze.inputs[-1].const_value if squeeze.inputs[-1] else None
    is_matrix = len(shapes[squeeze.outputs[0].name or ""]) == 2
    if is_matrix and axes is not None and axes.numpy().min() >= 2:
        squeeze.op_type = "Flatten"
        squeeze.resize_inputs(1)


def _reduce_instead(pooling: ir.Node, sizes: Sizes) -> None:
    """OpenCV 4 does not see that a global pooling of open sizes gives one pixel."""
    if None in sizes[2:]:
        pooling.op_type = _AS_REDUCTIONS[pooling.op_type]
        pooling.attributes["axes"] = ir.AttrInt64s("axes", list(range(2, len(sizes))))


def _pad_explicitly(node: ir.Node) -> None:
    """OpenCV 5.0 gets this padding wrong, and OpenCV 4 does with dilations."""
    if set(node.attributes.get_ints("strides", ())) <= {1} and node.op_type != "ConvTranspose":
        reach = np.subtract(node.attributes["kernel_shape"].as_ints(), 1)
        reach *= node.attributes.get_ints("dilations", ()) or 1
        del node.attributes["auto_pad"]
        pads = np.concatenate([reach // 2, reach - reach // 2])
        node.attributes["pads"] = ir.AttrInt64s("pads", pads.tolist())

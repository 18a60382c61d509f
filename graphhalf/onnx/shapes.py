"""The shapes of an ONNX model's values, for a batch of one."""

from collections.abc import Iterator

import onnx_ir as ir
from onnx_ir.passes.common import ShapeInferencePass

from graphhalf.onnx.values import hidden

Sizes = tuple[int | None, ...]


def sizes_of(value: ir.Value | None) -> Sizes:
    """Some exporters write an open size as zero, or as -1."""
    shape = value.shape if value else None
    return tuple(size if isinstance(size, int) and size > 0 else None for size in shape or ())


def fed_inputs(graph: ir.Graph) -> list[ir.Value]:
    """Before version 4 of the format, every initializer is listed as an input too."""
    return [value for value in graph.inputs if not value.is_initializer()]


def infer_shapes(model: ir.Model) -> None:
    """Fills in the types and shapes that ONNX can work out."""
    # onnx-ir would give up on the whole model if the type of a map were inferred.
    with hidden(node for node in model.graph.all_nodes() if node.op_type == "ZipMap"):
        ShapeInferencePass(check_type=False, strict_mode=False)(model)


def with_inferred_shapes(model: ir.Model) -> ir.Model:
    """A copy, which shares the tensors."""
    model.graph.sort()
    model = model.clone()
    for value in fed_inputs(model.graph):
        if sizes := sizes_of(value):
            value.shape = ir.Shape([sizes[0] or 1, *sizes[1:]])
    for value in _computed(model.graph):
        value.shape = None  # what is declared can be wrong, or hold the open batch
    infer_shapes(model)
    return model


def inferred_shapes(model: ir.Model) -> dict[str, Sizes]:
    graph = with_inferred_shapes(model).graph
    return {value.name or "": sizes_of(value) for value in (*graph.inputs, *_computed(graph))}


def is_map_of(own: Sizes, whole: Sizes) -> bool:
    """Whether it has one channel, for an image of several."""
    return len(own) == len(whole) == 4 and own[1] == 1 != whole[1] and own[2:] == whole[2:]


def _computed(graph: ir.Graph) -> Iterator[ir.Value]:
    return (value for node in graph for value in node.outputs)

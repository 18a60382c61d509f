"""Fixing the open sizes of a model's inputs, and of the outputs that follow from them."""

from collections.abc import Container, Iterable
from contextlib import suppress

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import StaticValues
from graphhalf.onnx.shapes import fed_inputs, sizes_of
from graphhalf.results import Input


def fix_input_sizes(
    model: ir.Model, inputs: Iterable[Input], optional_inputs: Container[str]
) -> bool:
    """Writes the sizes of these inputs into the model. Returns True if any of them was open."""
    shapes, is_changed = {each.name: each.shape for each in inputs}, False
    for value in fed_inputs(model.graph):
        shape = shapes.get(value.name or "")
        if shape is not None and (value.shape is None or shape != sizes_of(value)):
            value.shape, is_changed = ir.Shape(shape), True
    known = StaticValues(model, optional_inputs)
    for value in model.graph.outputs if is_changed else ():
        with suppress(LookupError):
            value.shape = ir.Shape(known.fixed_shape(value))
    return is_changed

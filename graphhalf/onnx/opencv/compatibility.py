"""In which releases of OpenCV an ONNX model is known to run."""

from collections.abc import Collection, Iterator
from dataclasses import replace

import onnx_ir as ir

from graphhalf.core.releases import InputLayout, OpenCVCompatibility, findings_for
from graphhalf.onnx.opencv.table import VARIANTS
from graphhalf.onnx.opencv.variants import StaticValues, variant_of
from graphhalf.onnx.shapes import fed_inputs, sizes_of, with_inferred_shapes


def compatibility_of(model: ir.Model, channels_first: Collection[str]) -> OpenCVCompatibility:
    inputs = []
    for value in fed_inputs(model.graph):
        sizes = list(sizes_of(value))
        if is_transposed := value.name in channels_first:
            sizes.append(sizes.pop(1))
        inputs.append(
            InputLayout(value.name or "", None if value.shape is None else (*sizes,), is_transposed)
        )
    compatibility = findings_for(named_nodes(model), VARIANTS)
    # Nothing that is known of the oldest release matters beside its refusing the file.
    oldest = findings_for([("", "an ONNX file")], VARIANTS).findings
    return replace(compatibility, findings={**compatibility.findings, **oldest}, inputs=inputs)


def named_nodes(model: ir.Model) -> Iterator[tuple[str, str]]:
    """OpenCV 4 works out every shape as it reads the file, for a batch of one. So does this."""
    has_open_sizes = any(map(_has_open_sizes, fed_inputs(model.graph)))
    model = with_inferred_shapes(model)
    for value in fed_inputs(model.graph):
        is_plain = value.dtype == ir.DataType.FLOAT and len(sizes_of(value)) > 1
        yield value.name or "", "an input" if is_plain else "an input that is no tensor of floats"
    static = StaticValues(model.graph, has_open_sizes)
    for node in model.graph:
        yield node.name or node.outputs[0].name or "", variant_of(node, static)
    for value in model.graph.outputs:
        if value in static.constants:  # OpenCV 4 makes no layer for it
            yield value.name or "", "an output that is a constant"


def _has_open_sizes(value: ir.Value) -> bool:
    """To OpenCV 4, the batch of a matrix counts as one if it has a name."""
    sizes = [*(value.shape or ())]
    is_named = any(isinstance(size, ir.SymbolicDim) and size.value for size in sizes[:1])
    return None in sizes_of(value)[1:] or (len(sizes) < 3 and is_named)

"""What is known about an ONNX model in OpenCV without running it."""

from collections.abc import Collection

import onnx_ir as ir

from graphhalf.core.releases import InputLayout, OpenCVCompatibility
from graphhalf.onnx.opencv.faults import known_faults
from graphhalf.onnx.shapes import fed_inputs, sizes_of


def compatibility_of(
    model: ir.Model, channels_first: Collection[str], remedy: str | None = None
) -> OpenCVCompatibility:
    """`channels_first` names the inputs that are NHWC in the model that this one was made from."""
    inputs = []
    for value in fed_inputs(model.graph):
        sizes = list(sizes_of(value))
        if is_transposed := value.name in channels_first:
            sizes.append(sizes.pop(1))
        shape = None if value.shape is None else tuple(sizes)
        inputs.append(InputLayout(value.name or "", shape, is_transposed))
    shapes = map(sizes_of, model.graph.outputs)
    gives_images = any(len(sizes) == 4 and tuple(sizes[1:3]) != (1, 1) for sizes in shapes)
    return OpenCVCompatibility(known_faults(model), {}, remedy, inputs, gives_images)

"""Reading an ONNX file that graphhalf wrote, in order to check it."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from google.protobuf.message import DecodeError

from graphhalf.core.signature import Input, Signature
from graphhalf.errors import InputError
from graphhalf.export.canonical import attribute
from graphhalf.graphdef.scopes import Scope, node_name
from graphhalf.graphdef.signature import describe_input
from graphhalf.precision.floats import Floats
from graphhalf.support.files import explain_read_errors
from graphhalf.support.optional import require

CHANNELS_FIRST_KEY = "graphhalf.channels_first"


@dataclass(frozen=True)
class OnnxFile:
    label: str
    model: Any

    @property
    def channels_first(self) -> frozenset[str]:
        """The inputs that are NCHW here, and NHWC in the original."""
        values = (x.value for x in self.model.metadata_props if x.key == CHANNELS_FIRST_KEY)
        return frozenset(json.loads(next(values, "[]")))

    def signature_in(self, original: Scope) -> Signature:
        graph = self.model.graph
        for name in (value.name for value in (*graph.input, *graph.output)):
            if node_name(name) not in original.nodes or name.endswith(":0"):
                raise InputError(
                    f"{self.label} has an input or output {name}, which {original.graph.label} "
                    "lacks. Name an ONNX file that graphhalf made from that model."
                )
        inputs = []
        for value in graph.input:
            shape = [size.dim_value or None for size in value.type.tensor_type.shape.dim]
            if value.name in self.channels_first:
                shape.append(shape.pop(1))
            inputs.append(Input(value.name, describe_input(original, value.name).dtype, (*shape,)))
        return Signature(tuple(inputs), tuple(value.name for value in graph.output))

    def decoded_weights(self) -> dict[str, Floats]:
        """Every float32 initializer, and what a Cast or DequantizeLinear makes of a narrow one."""
        to_array = require("onnx").numpy_helper.to_array
        stored = {tensor.name: to_array(tensor) for tensor in self.model.graph.initializer}
        decoded = {name: values for name, values in stored.items() if values.dtype == np.float32}
        for node in self.model.graph.node:
            if node.op_type not in ("Cast", "DequantizeLinear") or not {*node.input} <= {*stored}:
                continue
            values = stored[node.input[0]].astype(np.float32)
            if node.op_type == "DequantizeLinear":
                axis = attribute(node, "axis", 1) % values.ndim
                values *= stored[node.input[1]].reshape(-1, *[1] * (values.ndim - axis - 1))
            decoded[node.output[0]] = values
        return decoded


def read_onnx(path: Path) -> OnnxFile:
    onnx = require("onnx", "Checking an ONNX model")
    try:
        with explain_read_errors(path):
            return OnnxFile(str(path), onnx.ModelProto.FromString(path.read_bytes()))
    except DecodeError as error:
        raise InputError(f"{path} is a damaged ONNX model. Write it again.") from error

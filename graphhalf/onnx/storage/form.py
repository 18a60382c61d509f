"""What every storage form of an ONNX weight provides."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import onnx_ir as ir

from graphhalf.core.plan import Choice
from graphhalf.core.weight import Weight
from graphhalf.onnx.storage.decoders import Decoders
from graphhalf.onnx.values import stored_tensor
from graphhalf.precision.codecs import Codec
from graphhalf.precision.floats import Array, Floats


class Stored(NamedTuple):
    """A weight as it was found in a file."""

    codec: Codec
    codes: ir.TensorProtocol
    steps: Array | None = None
    """The factors that turn the codes into values. They broadcast against the codes."""
    parts: Sequence[ir.Value] = ()
    """The values that the weight is computed from, besides the inputs of its last node."""

    def decoded(self) -> Floats:
        """Returns the weight's values as float32."""
        values = self.codes.numpy().astype(np.float32, copy=False)
        return values if self.steps is None else values * self.steps


class StorageForm(ABC):
    """The nodes that hold a weight in some codecs, and decode it to float32 as the model loads."""

    codecs: Sequence[Codec]

    @abstractmethod
    def overhead(self, weight: Weight, codec: Codec) -> int:
        """Estimates the bytes that the nodes take, besides the weight's codes."""

    def unpacking_bytes(self, weight: Weight) -> int:
        """Estimates the memory that OpenCV 4 takes to load a packed weight. Others give zero."""
        return 0

    @abstractmethod
    def write(self, nodes: Decoders, choice: Choice) -> ir.Value:
        """Adds the nodes, and returns the decoded weight. Codes are made only as they are saved."""

    @abstractmethod
    def read(self, value: ir.Value) -> Stored | None:
        """Recognizes a value that this form decodes."""


def node_bytes(weight: Weight) -> int:
    """Estimates the size of one node that is named after the weight."""
    return 80 + 3 * len(weight.name.encode())


def cast_source(value: ir.Value | None, dtype: ir.DataType) -> ir.TensorProtocol | None:
    """Returns the constant of that type, if the value is such a constant cast to float32."""
    node = value.producer() if value else None
    if not node or node.domain or node.op_type != "Cast" or not node.inputs:
        return None
    tensor = stored_tensor(node.inputs[0])
    is_to_float = node.attributes.get_int("to") == ir.DataType.FLOAT
    return tensor if is_to_float and tensor is not None and tensor.dtype == dtype else None

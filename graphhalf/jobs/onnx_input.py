"""An ONNX file as the original. Nothing here needs TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from graphhalf.core.model import Reference
from graphhalf.core.signature import NamedEnds, Signature
from graphhalf.errors import InputError, UsageError, did_you_mean
from graphhalf.jobs.formats import Format
from graphhalf.onnx.ends import cut, signature_of
from graphhalf.onnx.model import OnnxModel
from graphhalf.onnx.optional_inputs import find_optional_inputs
from graphhalf.onnx.reading import read_onnx_file
from graphhalf.onnx.reference import set_up_reference
from graphhalf.onnx.values import stored_tensor, values_of
from graphhalf.precision.floats import Array
from graphhalf.support.text import listed

_QUANTISED = ("ConvInteger", "DequantizeLinear", "MatMulInteger", "MatMulNBits", "QLinear", "QGemm")


@dataclass(frozen=True)
class OnnxOriginal:
    label: str
    model: OnnxModel
    ends: NamedEnds
    path: Path | None
    """A file that holds all of it, and no more."""
    data_files: set[Path]
    size: int
    warnings: tuple[str, ...]
    format = Format.ONNX

    @property
    def signature(self) -> Signature:
        return signature_of(self.model.model.graph, self.ends)

    def reference(self, known: Signature | None) -> Reference:
        return set_up_reference(self.model, self.path, self.signature)

    def constants(self) -> dict[ir.Value, ir.TensorProtocol]:
        stored = ((value, stored_tensor(value)) for value in values_of(self.model.model))
        return {value: tensor for value, tensor in stored if tensor is not None}

    def tensor(self, name: str) -> Array:
        """A weight that is shrunk comes as float32."""
        weights = {w.name: w for w in (*self.model.weights, *self.model.narrow_weights)}
        constants = {value.name or "": tensor for value, tensor in self.constants().items()}
        if name not in weights and name not in constants:
            hint = did_you_mean(name, [*weights, *constants])
            raise InputError(f"{self.label} has no constant named {name}.{hint}")
        return weights[name].values() if name in weights else constants[name].numpy()


def open_onnx(path: Path, ends: NamedEnds, *, prune: bool) -> OnnxOriginal:
    model, files, has_training_steps = read_onnx_file(path)
    own = signature_of(model.graph, NamedEnds())
    optional = find_optional_inputs(model)
    inputs = {*own.input_names, *optional}
    if prune:
        model = cut(model, str(path), ends.inputs, ends.outputs or own.outputs)
    elif inner := sorted({*ends.inputs} - inputs | {*ends.outputs} - {*own.outputs}):
        raise UsageError(
            f"{path} has no input or output {listed(inner)}; its outputs are "
            f"{listed(own.outputs)}. To cut the model at inner values, add --prune."
        )
    opened = OnnxModel(model, optional_inputs=optional)
    quantised = sorted(op for op in opened.op_counts if op.startswith(_QUANTISED))
    warnings = []
    if quantised:
        warnings.append(
            f"{path} is quantised already: it has {listed(quantised)}. Start from the float model."
        )
    if has_training_steps:
        warnings.append(
            f"{path} also holds steps for training, which a shrunk model leaves out. "
            "Keep the original to train it further."
        )
    size = sum(file.stat().st_size for file in (path, *files))
    whole = None if prune or files else path
    return OnnxOriginal(str(path), opened, ends, whole, files, size, tuple(warnings))

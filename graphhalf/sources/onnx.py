"""An ONNX file as a source. Nothing here needs TensorFlow."""

from dataclasses import dataclass
from pathlib import Path

import onnx_ir as ir

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.model import Reference
from graphhalf.core.preparation import Preparation
from graphhalf.core.signature import RequestedSignature, Signature
from graphhalf.errors import InputError, UsageError, did_you_mean
from graphhalf.onnx.model import OnnxModel
from graphhalf.onnx.opencv.input_sizes import fix_input_sizes
from graphhalf.onnx.opencv.repairing import repair_model, repairs_named
from graphhalf.onnx.optional_inputs import find_optional_inputs
from graphhalf.onnx.reading import read_onnx_file
from graphhalf.onnx.reference import set_up_reference
from graphhalf.onnx.signature import cut, signature_of
from graphhalf.onnx.values import stored_tensor, values_of
from graphhalf.precision.floats import Array
from graphhalf.sources.detect import Format
from graphhalf.sources.source import Outline, Prepared, Source
from graphhalf.support import limits
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.text import listed

_QUANTIZED = ("ConvInteger", "DequantizeLinear", "MatMulInteger", "MatMulNBits", "QLinear", "QGemm")


@dataclass(frozen=True, kw_only=True)
class OnnxSource(Source):
    """An ONNX model, already cut at any inputs and outputs that the user has named."""

    model: OnnxModel
    path: Path | None
    """The file to run as the original, unless a check has to write a copy."""

    @property
    def signature(self) -> Signature:
        return signature_of(self.model.model.graph, self.preparation.named)

    def prepare(
        self, target: FileKind, progress: Progress, *, may_edit_in_place: bool = False
    ) -> Prepared:
        preparation, optional = self.preparation, self.model.optional_inputs
        copy, repairs = self.model.model if may_edit_in_place else self.model.model.clone(), []
        is_resized = preparation.fixes_onnx_sizes and fix_input_sizes(
            copy, self.signature.inputs, optional
        )
        if preparation.repair:
            progress("Repairing", 0, 1)
            chosen = repairs_named(preparation.onnx_repairs, is_slimmed_later=preparation.slim)
            repairs = repair_model(copy, chosen, optional)
        is_edited = is_resized or bool(repairs)
        model = OnnxModel(copy, optional_inputs=optional) if is_edited else self.model
        if preparation.slim:
            progress("Slimming", 0, 1)
            model = model.slimmed(preparation.keep)
        return Prepared(model, is_edited or preparation.slim, repairs=tuple(repairs))

    def reference(self, known: Signature | None) -> Reference:
        return set_up_reference(self.model, self.path, self.signature)

    def outline(self) -> Outline:
        typed = [(each.dtype.numpy().name, each.nbytes) for _, each in self._constants()]
        others = [(dtype, size) for dtype, size in typed if dtype != "float32"]
        return Outline(self.model.op_counts, self.signature, others, self.model)

    def tensor(self, name: str) -> Array:
        weights = {w.name: w for w in (*self.model.weights, *self.model.narrow_weights)}
        constants = dict(self._constants())
        if name not in weights and name not in constants:
            hint = did_you_mean(name, [*weights, *constants])
            raise InputError(f"{self.label} has no constant named {name}.{hint}")
        return weights[name].values() if name in weights else constants[name].numpy()

    def _constants(self) -> list[tuple[str, ir.TensorProtocol]]:
        stored = {value: stored_tensor(value) for value in values_of(self.model.model)}
        return [
            (value.name or "", tensor) for value, tensor in stored.items() if tensor is not None
        ]


def open_onnx(path: Path, preparation: Preparation, progress: Progress = no_progress) -> OnnxSource:
    """Reads the file, with any external data."""
    named = preparation.named
    prune = preparation.prune or (preparation.slim and bool(named.inputs or named.outputs))
    model, files, has_training_steps = read_onnx_file(path, progress)
    own = signature_of(model.graph, RequestedSignature())
    optional = find_optional_inputs(model)
    inputs = {*own.input_names, *optional}
    if prune:
        model = cut(model, str(path), named.inputs, named.outputs or own.outputs)
    elif inner := sorted({*named.inputs} - inputs | {*named.outputs} - {*own.outputs}):
        raise UsageError(
            f"{path} has no input or output {listed(inner)}; its outputs are "
            f"{listed(own.outputs)}. To cut the model at inner values, add --prune."
        )
    opened = OnnxModel(model, optional_inputs=optional)
    quantized = sorted(op for op in opened.op_counts if op.startswith(_QUANTIZED))
    warnings = []
    if quantized:
        warnings.append(
            f"{path} is quantized already: it has {listed(quantized)}. If you have the float "
            "model, start from that, which gives a more faithful result."
        )
    if has_training_steps:
        warnings.append(
            f"{path} also holds steps for training, which a shrunk model leaves out. "
            "Keep the original to train it further."
        )
    size = sum(file.stat().st_size for file in (path, *files))
    # OpenCV 4 needs the original in one file, so a check makes a copy wherever that fits.
    needs_copy = prune or (files and size <= limits.ONNX_FILE_BYTES)
    return OnnxSource(
        label=str(path),
        format=Format.ONNX,
        model=opened,
        size=size,
        preparation=preparation,
        warnings=tuple(warnings),
        data_files=files,
        path=None if needs_copy else path,
    )

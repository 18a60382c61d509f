"""Finding the values that an ONNX model keeps in other files."""

import os
from functools import partial
from pathlib import Path

import onnx_ir as ir

from graphhalf.errors import InputError
from graphhalf.onnx.tensors import StreamedTensor, is_large
from graphhalf.support.chunks import Opener, opener_of, read_chunks


class DataFiles:
    """The data files of the model at `model`. They must lie in its folder."""

    def __init__(self, model: Path) -> None:
        self._model = model
        self._opened: dict[Path, tuple[Opener, int]] = {}

    @property
    def paths(self) -> set[Path]:
        """The files that tensors have named so far."""
        return set(self._opened)

    def tensor(self, external: ir.ExternalTensor) -> ir.TensorProtocol:
        """Returns a tensor that gives the values. Only a small one is read at once."""
        file = self._model.parent / external.location
        subject = f"{self._model}: the external data of {external.name}, {external.location},"
        if file not in self._opened:
            self._check_place(file, subject)
            self._opened[file] = opener_of(file)
        (open_file, size), start = self._opened[file], external.offset or 0
        if start < 0 or external.length not in (None, 0, external.nbytes):
            raise ValueError(f"the external data of {external.name} does not fit its shape")
        if size < start + external.nbytes:
            raise InputError(f"{subject} is cut short. Download or copy it again.")
        chunks = partial(read_chunks, str(file), open_file, start, start + external.nbytes)
        tensor = StreamedTensor(chunks, external.dtype, external.shape.numpy(), external)
        if is_large(tensor.nbytes):
            return tensor
        return ir.serde.TensorProtoTensor(ir.serde.serialize_tensor(tensor))

    def _check_place(self, file: Path, subject: str) -> None:
        if not Path(os.path.realpath(file)).is_relative_to(os.path.realpath(self._model.parent)):
            raise InputError(
                f"{subject} lies outside the model's folder. Copy it in, not as a link."
            )
        if not file.is_file():
            raise InputError(f"{subject} is missing. Put that file beside the model.")

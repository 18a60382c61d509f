"""Fuzzes reading and writing ONNX, against protobuf: `python -m fuzz.onnx_reader -runs=100000`."""

from pathlib import Path
from unittest.mock import patch

from fuzz import engine
from fuzz.onnx_seeds import DATA, DATA_FILE, mutate
from fuzz.onnx_seeds import small_files as seeds

with engine.instrumented(__name__):
    from graphhalf.errors import GraphhalfError
    from graphhalf.onnx import tensors
    from graphhalf.onnx.reading import read_onnx
    from graphhalf.onnx.writing import Serialized, serialized
    from graphhalf.support.progress import no_progress
    from graphhalf.support.wire import write_pieces


def read(data: bytes, folder: Path) -> bool:
    """Returns whether the input was accepted. Streaming must not change any tensor."""
    (source := folder / "model.onnx").write_bytes(data)
    (folder / DATA_FILE).write_bytes(DATA)
    with patch.object(tensors, "LARGE_BYTES", 24):  # so that small seeds are streamed
        try:
            written = Serialized(model := read_onnx(source))
        except GraphhalfError:
            return False
        if len(data) % 2:
            (copy := folder / "copy.onnx").write_bytes(serialized(model))
        else:
            (copy := folder / "copy.onnx").write_bytes(written.without_data("copy.data"))
            with (folder / "copy.data").open("wb") as stream:
                write_pieces(written.data_pieces, stream, no_progress)
    assert _tensors(model) == _tensors(read_onnx(source)) == _tensors(read_onnx(copy))
    return True


def _tensors(model) -> list[str]:
    found = []

    def note(tensor):
        content = tensor.numpy().tolist() if tensor.dtype.is_string() else tensor.tobytes()
        found.append(repr((tensor.dtype, tensor.shape, content)))
        return tensor

    tensors.replace_tensors(model, note)
    return sorted(found)


if __name__ == "__main__":
    engine.run(seeds(), read, mutate)

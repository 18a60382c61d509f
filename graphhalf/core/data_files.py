"""The data file of a model that is over 2 GB: naming it, and recognizing it later.

Its name holds a checksum of its content. So a new one never takes the place of an earlier one, and
renaming the model alone switches from one whole pair to the next. Nor can a model ever load the
weights of another run.
"""

import os
import re
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from graphhalf.support.chunks import CHUNK_BYTES
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.wire import Piece, size_of, write_pieces


class ExternalData(NamedTuple):
    """The two files of a built model that does not fit into one."""

    pieces: list[Piece]
    """The content of the data file."""
    model_naming: Callable[[str], bytes]
    """Returns the model's own file, given the name of the data file."""

    def write(self, stream: BinaryIO, progress: Progress) -> int:
        """Writes the data file, and returns its checksum."""
        summing: Any = _Summing(stream)
        write_pieces(self.pieces, summing, progress)
        return int(summing.checksum)

    def size_for(self, output: Path) -> int:
        """Returns the bytes of both files."""
        return size_of(self.pieces) + len(self.model_naming(path_beside(output, 0).name))

    def zipped_size_for(self, output: Path) -> int:
        """Returns the bytes of both files, each zipped by itself."""
        zipping: Any = _Zipping()
        model = self.model_naming(path_beside(output, self.write(zipping, no_progress)).name)
        return int(zipping.finish()) + len(zlib.compress(model))


def path_beside(output: Path, checksum: int) -> Path:
    """Returns the path of a model's data file, such as `small.onnx.1c291ca3.data`."""
    return output.with_name(f"{_stem(output)}.{checksum:08x}.data")


def of_earlier_run(output: Path) -> list[Path]:
    """Returns the data files that graphhalf wrote for the model that is now at `output`."""
    pattern = re.compile(re.escape(_stem(output)) + r"\.[0-9a-f]{8}\.data")
    try:
        files = [file for file in output.parent.iterdir() if pattern.fullmatch(file.name)]
        return [file for file in files if _mentions(output, file.name.encode())]
    except OSError:
        return []


def _stem(output: Path) -> str:
    """The model names its data file in UTF-8."""
    return os.fsencode(output.name).decode(errors="replace")


def _mentions(path: Path, text: bytes) -> bool:
    with path.open("rb") as stream:
        window = b""
        while chunk := stream.read(CHUNK_BYTES):
            if text in (window := window[-len(text) :] + chunk):
                return True
    return False


class _Summing:
    def __init__(self, stream: BinaryIO) -> None:
        self._stream, self.checksum = stream, 0

    def write(self, data: bytes) -> int:
        self.checksum = zlib.crc32(data, self.checksum)
        return self._stream.write(data)


class _Zipping:
    def __init__(self) -> None:
        self._compressor, self._size = zlib.compressobj(), 0

    def write(self, data: bytes) -> int:
        self._size += len(self._compressor.compress(data))
        return memoryview(data).nbytes

    def finish(self) -> int:
        return self._size + len(self._compressor.flush())

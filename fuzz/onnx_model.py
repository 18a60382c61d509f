"""Fuzzes the reader of ONNX files: `python -m fuzz.onnx_model -max_total_time=600`."""

import random
from pathlib import Path

import onnx
from google.protobuf.message import DecodeError

from fuzz import engine

with engine.instrumented(__name__):
    import graphhalf.sources.onnx  # noqa: F401
    from graphhalf.errors import GraphhalfError
    from graphhalf.jobs.inspect import inspect
    from graphhalf.jobs.shrink import shrink
    from graphhalf.options import ShrinkOptions

PACKED = Path(__file__).resolve().parent.parent / "testdata" / "released" / "digits_packed_v1.onnx"
JOBS = [ShrinkOptions(dtype="float32"), ShrinkOptions(dtype="uint8", ops="all", slim=True)]


def seeds() -> list[bytes]:
    return [PACKED.read_bytes()]


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted."""
    (source := folder / "model.onnx").write_bytes(data)
    try:
        inspect(source)
        for options in JOBS:
            result = shrink(source, output := folder / "small.onnx", options)
            assert result.bytes_after == output.stat().st_size
    except GraphhalfError:
        return False
    return True


def mutate(data: bytes, rng: random.Random) -> bytes:
    try:
        graph = (model := onnx.ModelProto.FromString(data)).graph
    except DecodeError:
        return data
    for _ in range(rng.randint(1, 3) if graph.node and graph.initializer else 0):
        node, other = rng.choice(graph.node), rng.choice(graph.node)
        tensor, position = rng.choice(graph.initializer), rng.randrange(len(node.input) + 1)
        match rng.randrange(6):
            case 0:
                node.op_type = str(other.op_type)
            case 1:
                node.input[position : position + 1] = [
                    str(rng.choice([*other.output, tensor.name]))
                ]
            case 2:
                del node.input[position:]
            case 3:
                tensor.dims[:] = [rng.choice([size, size, 0, 1, 2]) for size in tensor.dims]
            case 4:
                tensor.data_type = rng.choice([1, 2, 3, 7, 8, 10])
            case 5:
                tensor.raw_data = rng.randbytes(len(tensor.raw_data))
    return model.SerializeToString()


if __name__ == "__main__":
    engine.run(seeds(), read, mutate)

"""Fuzzes all that follows reading ONNX: `python -m fuzz.onnx_model -max_total_time=600`."""

from pathlib import Path

from fuzz import engine
from fuzz.onnx_seeds import DATA, DATA_FILE, mutate, small_files

with engine.instrumented(__name__):
    import graphhalf.sources.onnx  # noqa: F401
    from graphhalf.errors import GraphhalfError
    from graphhalf.jobs.inspect import inspect
    from graphhalf.jobs.shrink import shrink
    from graphhalf.options import ShrinkOptions

PACKED = Path(__file__).resolve().parent.parent / "testdata" / "released" / "digits_packed_v1.onnx"
JOBS = [
    ShrinkOptions(dtype="float32", no_verify=True),
    ShrinkOptions(dtype="uint8", ops="all", slim=True, no_verify=True),
]


def seeds() -> list[bytes]:
    return [
        PACKED.read_bytes(),
        PACKED.with_name("smooth_packed_v2.onnx").read_bytes(),
        *small_files(),
    ]


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted."""
    (source := folder / "model.onnx").write_bytes(data)
    (folder / DATA_FILE).write_bytes(DATA)
    try:
        inspect(source)
        for options in JOBS:
            result = shrink(source, output := folder / "small.onnx", options)
            assert result.bytes_after == output.stat().st_size
    except GraphhalfError:
        return False
    return True


if __name__ == "__main__":
    engine.run(seeds(), read, mutate)

"""Shrinking a made-up ONNX model of 400 MB, and running it: `python -m benchmarks.onnx_input`."""

import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from benchmarks.speed import measure

LAYERS, WIDTH, CALLS = 6, 4096, 40


def write_chain(path: str) -> None:
    import onnx
    from onnx import helper, numpy_helper

    rng = np.random.default_rng(0)
    kernels = (rng.standard_normal((WIDTH, WIDTH), np.float32) / WIDTH**0.5 for _ in range(LAYERS))
    ends = ([helper.make_tensor_value_info(f"h{n}", 1, ["N", WIDTH])] for n in (0, LAYERS))
    graph = helper.make_graph(
        [helper.make_node("MatMul", [f"h{n}", f"w{n}"], [f"h{n + 1}"]) for n in range(LAYERS)],
        "chain",
        *ends,
        [numpy_helper.from_array(kernel, f"w{n}") for n, kernel in enumerate(kernels)],
    )
    onnx.save(
        helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)]), path
    )


def seconds_per_call(models: list[Path]) -> list[float]:
    """In default sessions, called in turn so that each meets the same machine."""
    import onnxruntime

    sessions = {onnxruntime.InferenceSession(model): [] for model in models}
    feed = {"h0": np.ones((8, WIDTH), np.float32)}
    for _ in range(CALLS):
        for session, times in sessions.items():
            time.sleep(0.1)  # until the last session's threads have stopped spinning
            start = time.perf_counter()
            session.run(None, feed)
            times.append(time.perf_counter() - start)
    return [statistics.median(times) for times in sessions.values()]


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "model.onnx")
        # Elsewhere, since a child's peak memory starts from its parent's.
        script = (
            "import sys; from benchmarks.onnx_input import write_chain; write_chain(sys.argv[1])"
        )
        subprocess.run([sys.executable, "-c", script, source], check=True)
        print(f"{source.stat().st_size / 2**20:.0f} MiB in {LAYERS} MatMuls")
        outputs = {dtype: Path(folder, f"{dtype}.onnx") for dtype in ("float16", "uint8")}
        for dtype, output in outputs.items():
            words = ["--quiet", "--input", source, "--output", output, "--dtype", dtype]
            measure({dtype: [sys.executable, "-m", "graphhalf", *words]}, output, runs=1)
        before, *after = seconds_per_call([source, *outputs.values()])
        for dtype, seconds in zip(outputs, after, strict=True):
            print(f"  {dtype} in ONNX Runtime: {seconds / before:.2f} times {before * 1e3:.1f} ms")


if __name__ == "__main__":
    main()

"""How long the error-budget search takes, and how fast OpenCV runs an 8-bit model.

    python -m benchmarks.budget [MODEL --samples PATH [--outputs NODE...] [--config FILE]]

Without arguments it uses the digit classifier in testdata/.
"""

import argparse
import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import cv2
import numpy as np

TESTDATA = Path(__file__).resolve().parent.parent / "testdata"
LOADS, ROUNDS = 20, 10


def graphhalf(*flags) -> dict:
    command = [sys.executable, "-m", "graphhalf", "--json", "--ops", "all", "--standalone", *flags]
    done = subprocess.run(command, capture_output=True, text=True)
    if done.returncode:
        sys.exit(done.stderr)
    return json.loads(done.stdout)


def first_blob(samples: Path) -> np.ndarray:
    loaded = np.load(min(samples.glob("*.np[yz]")) if samples.is_dir() else samples)
    batch = loaded if isinstance(loaded, np.ndarray) else loaded[loaded.files[0]]
    return np.ascontiguousarray(np.moveaxis(batch, -1, 1) if batch.ndim == 4 else batch, "f4")


def forward_seconds(models: list[tuple[str, str]], blob: np.ndarray) -> list[float]:
    """The median for each. They take turns, so that each meets the same machine, and are loaded
    anew now and then, since where a net's buffers land moves its time by some percent."""
    times = [[] for _ in models]
    for turn in range(LOADS * ROUNDS):
        if turn % ROUNDS == 0:
            nets = [cv2.dnn.readNetFromTensorflow(*model) for model in models]
        for net, seconds in zip(nets, times, strict=True):
            net.setInput(blob)
            start = time.perf_counter()
            net.forward()
            seconds.append(time.perf_counter() - start)
    return [statistics.median(seconds) for seconds in times]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model", nargs="?", default=str(TESTDATA / "digits_cnn.pb"))
    parser.add_argument("--samples", type=Path, default=TESTDATA / "digits_images.npy")
    parser.add_argument("--outputs", nargs="+")
    parser.add_argument("--config", default="")
    arguments = parser.parse_args()

    with tempfile.TemporaryDirectory() as folder:
        flags = ["--input", arguments.model, "--output", Path(folder, "small.pb")]
        flags += ["--config", arguments.config] if arguments.config else []
        flags += ["--outputs", *arguments.outputs] if arguments.outputs else []

        start = time.perf_counter()
        result = graphhalf(*flags, "--max-error", "0.01", "--samples", arguments.samples)
        seconds, size = time.perf_counter() - start, result["bytes_after"] / result["bytes_before"]
        print(f"search   {seconds:.0f} s, start-up and confirmation included; size {size:.3f}")

        checks = result["verification"]["runtimes"]
        if any((check["runtime"], check["status"]) == ("opencv", "passed") for check in checks):
            result = graphhalf(*flags, "--dtype", "uint8")
            small = result["output"], result["text_graph"] or ""
            models = [(arguments.model, arguments.config), small]
            before, after = forward_seconds(models, first_blob(arguments.samples))
            print(f"forward  {1e3 * before:.3g} ms, at 8 bits {after / before:.3f} times that")


if __name__ == "__main__":
    main()

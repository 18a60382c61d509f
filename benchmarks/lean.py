"""Time and memory of the paths beside the main one: `python -m benchmarks.lean [JOB...]`."""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.speed import write_chain

GRAPHHALF = [sys.executable, "-m", "graphhalf", "--quiet"]
MIB = 2**20

# Inputs are made in other processes, since a child's peak memory starts from its parent's.
AS_TEXT = """
import sys, tensorflow as tf
graph = tf.compat.v1.GraphDef.FromString(open(sys.argv[1], "rb").read())
open(sys.argv[2], "w").write(str(graph))
"""
PHOTOS = """
import sys, cv2, numpy as np, tensorflow as tf
rng = np.random.default_rng(0)
for number in range(6000):
    small = rng.integers(0, 256, (8, 8, 3), np.uint8)
    cv2.imwrite(f"{sys.argv[1]}/{number // 1000}/{number}.jpg", cv2.resize(small, (224, 224)))
with tf.Graph().as_default() as graph:
    x = tf.compat.v1.placeholder(tf.float32, [None, 224, 224, 3])
    tf.nn.conv2d(x, rng.standard_normal((8, 8, 3, 16), np.float32), 8, "VALID")
open(sys.argv[2], "wb").write(graph.as_graph_def().SerializeToString())
"""

CONVOLUTIONS = """
import sys, numpy as np, tensorflow as tf
rng = np.random.default_rng(0)
with tf.Graph().as_default() as graph:
    x = tf.compat.v1.placeholder(tf.float32, [1, 7, 7, 512])
    for _ in range(28):
        x = tf.nn.conv2d(x, rng.standard_normal((3, 3, 512, 512), "f4") / 48, 1, "SAME")
        statistics = rng.uniform(0.5, 1, (4, 512)).astype("f4")
        x = tf.nn.relu(tf.compat.v1.nn.fused_batch_norm(x, *statistics, is_training=False)[0])
open(sys.argv[1], "wb").write(graph.as_graph_def().SerializeToString())
"""


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    bytes: int


def cost(command: list, runs: int = 1) -> Cost:
    """Of the quickest run."""
    costs = []
    for _ in range(runs):
        start = time.perf_counter()
        process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit(f"{command[-6:]} failed")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        costs.append(Cost(time.perf_counter() - start, usage.ru_utime + usage.ru_stime, peak))
    return min(costs)


def shrinking(source: Path, *flags, suffix: str = ".pb", runs: int = 1) -> Cost:
    output = source.with_name(f"small{suffix}")
    return cost([*GRAPHHALF, "--input", source, "--output", output, *flags], runs)


def large(folder: Path) -> None:
    write_chain(source := folder / "large.pb", 16, 2048)
    size, shape = source.stat().st_size, ["--input-shape", "1,2048"]
    own = cost([sys.executable, "-c", "import tensorflow"]).bytes
    print(f"{size / 1e6:.0f} MB in 16 MatMuls; memory is above TensorFlow's {own / MIB:.0f} MiB")
    for label, spent in {
        "to .onnx": shrinking(source, *shape, suffix=".onnx"),
        "--verify": shrinking(source, *shape, "--verify"),
    }.items():
        print(
            f"  {label:14} {spent.seconds:6.1f} s  {(spent.bytes - own) / size:.1f} times the file"
        )
    half, byte = (shrinking(source, "--dtype", x, runs=5).seconds for x in ("float16", "uint8"))
    print(f"  --dtype uint8  {byte:6.1f} s  {byte / half:.1f} times float16's {half:.2f} s")
    cost([sys.executable, "-c", CONVOLUTIONS, source])
    size, spent = source.stat().st_size, shrinking(source, suffix=".onnx")
    print(f"{size / 1e6:.0f} MB in 28 convolutions with batch norms")
    print(
        f"  to .onnx       {spent.seconds:6.1f} s  {(spent.bytes - own) / size:.1f} times the file"
    )


def budget(folder: Path) -> None:
    np.save(samples := folder / "x.npy", np.random.default_rng(0).standard_normal((32, 64), "f4"))
    seconds = []
    for weights in (60, 600):
        write_chain(source := folder / "chain.pb", weights, 64)
        flags = ["--max-error", "0.02", "--samples", samples, "--input-shape", "1,64"]
        seconds.append(shrinking(source, *flags).cpu_seconds)
        print(f"--max-error on {weights} weights: {seconds[-1]:.0f} s of CPU")
    print(f"  {seconds[1] / seconds[0]:.1f} times")


def photos(folder: Path) -> None:
    for thousand in range(6):
        (folder / "photos" / str(thousand)).mkdir(parents=True)
    cost([sys.executable, "-c", PHOTOS, folder / "photos", source := folder / "photos.pb"])
    for count, samples in (1000, folder / "photos" / "0"), (6000, folder / "photos"):
        spent = shrinking(source, "--verify", "--samples", samples)
        print(f"--verify on {count:,} photos: {spent.seconds:.0f} s, {spent.bytes / MIB:.0f} MiB")


def text(folder: Path) -> None:
    for layers, width in (1, 2048), (5, 2048), (40_000, 8):
        write_chain(binary := folder / "binary.pb", layers, width)
        cost([sys.executable, "-c", AS_TEXT, binary, source := folder / "text.pbtxt"])
        spent, size = shrinking(source), source.stat().st_size / MIB
        print(
            f"A text graph of {size:.0f} MiB in {3 * layers + 1:,} nodes: "
            f"{spent.seconds:.1f} s, {spent.bytes / MIB:.0f} MiB"
        )


JOBS = {job.__name__: job for job in (large, budget, photos, text)}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            JOBS[name](Path(scratch))

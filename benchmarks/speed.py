"""Time and peak memory of the main job, on made-up graphs: `python -m benchmarks.speed`.

Each figure is the median of whole processes, start-up included, with the input in the page cache.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from graphhalf.graphdef.ir.schema import DT_FLOAT, GraphDef

RUNS = 5

# The usual way: import TensorFlow, parse the whole graph, and repack through Python floats.
WITH_TENSORFLOW = """
import struct, sys
import numpy as np, tensorflow as tf
graph = tf.compat.v1.GraphDef.FromString(open(sys.argv[1], "rb").read())
for tensor in (node.attr["value"].tensor for node in graph.node if node.op == "Const"):
    count = len(tensor.tensor_content) // 4
    bits = np.array(struct.unpack(f"{count}f", tensor.tensor_content), "f2").view("u2")
    tensor.dtype, tensor.tensor_content = 19, struct.pack(f"{count}H", *bits)
open(sys.argv[2], "wb").write(graph.SerializeToString())
"""


def write_chain(path: Path | str, layers: int, width: int) -> None:
    """Const -> Identity -> MatMul, over and over. Serialized graphs can be concatenated."""
    rng = np.random.default_rng(0)
    with Path(path).open("wb") as stream:
        for layer in range(layers + 1):
            part = GraphDef()
            if layer == 0:
                part.node.add(name="h0", op="Placeholder").attr["dtype"].type = DT_FLOAT
            else:
                kernel = rng.standard_normal((width, width), np.float32) / width**0.5
                stored = part.node.add(name=f"w{layer}", op="Const")
                tensor = stored.attr["value"].tensor
                tensor.dtype = stored.attr["dtype"].type = DT_FLOAT
                tensor.tensor_content = kernel.tobytes()
                for size in kernel.shape:
                    tensor.tensor_shape.dim.add(size=size)
                read = part.node.add(name=f"w{layer}/read", op="Identity", input=[stored.name])
                product = part.node.add(name=f"h{layer}", op="MatMul")
                product.input.extend([f"h{layer - 1}", read.name])
                read.attr["T"].type = product.attr["T"].type = DT_FLOAT
            stream.write(part.SerializeToString())
        stream.flush()
        os.fsync(stream.fileno())


def measure(commands: dict[str, list], *outputs: Path, runs: int = RUNS) -> dict[str, float]:
    """Runs the commands in turn, so that each meets the same machine. Prints a row for each."""
    results = {label: [] for label in commands}
    for _ in range(runs):
        for label, command in commands.items():
            for output in outputs:
                output.unlink(missing_ok=True)
            start = time.perf_counter()
            process = subprocess.Popen(command, stderr=subprocess.DEVNULL)
            _, status, usage = os.wait4(process.pid, 0)
            if status:
                sys.exit(f"{label} failed")
            results[label].append((time.perf_counter() - start, usage.ru_maxrss))
    medians = {}
    for label, rows in results.items():
        medians[label] = statistics.median(seconds for seconds, _ in rows)
        mebibytes = max(peak for _, peak in rows) / (2**20 if sys.platform == "darwin" else 2**10)
        print(f"  {label:24} {medians[label]:7.2f} s {mebibytes:7.0f} MiB")
    return medians


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        source, output = Path(folder, "model.pb"), Path(folder, "small.pb")
        graphhalf = [sys.executable, "-m", "graphhalf", "--quiet"]
        graphhalf += ["--input", source, "--output", output]

        print("1 GB")
        write_chain(source, 239, 1024)
        times = measure({"cp": ["cp", source, output], "graphhalf": graphhalf}, output)
        print(f"  {times['graphhalf'] / times['cp']:.2f} times the time of cp")

        print("100 MB")
        write_chain(source, 24, 1024)
        usual = [sys.executable, "-c", WITH_TENSORFLOW, source, output]
        times = measure({"TensorFlow and struct": usual, "graphhalf": graphhalf}, output)
        print(f"  {times['TensorFlow and struct'] / times['graphhalf']:.1f} times faster")

        print("Many small nodes")
        for nodes in (25_000, 50_000, 100_000, 200_000):
            write_chain(source, nodes // 3, 8)
            (seconds,) = measure({f"{nodes:,} nodes": graphhalf}, output, runs=1).values()
            print(f"  {'':24} {1e6 * seconds / nodes:7.0f} µs a node")


if __name__ == "__main__":
    main()

"""Time and peak memory of converting a large checkpoint: `python -m benchmarks.checkpoint`.

Each job runs in a process of its own. Its time leaves out the import of TensorFlow.
"""

import argparse
import json
import resource
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

from graphhalf.checkpoint.converting import convert_checkpoint
from graphhalf.checkpoint.listing import list_variables
from graphhalf.checkpoint.restoring import restore_on_create
from graphhalf.support.optional import is_installed, require

MIB = 2**20
WIDTH = 1024
EMBEDDING_ROWS = 32_000
LAYER = {"attention": (WIDTH, 4 * WIDTH), "up": (WIDTH, 4 * WIDTH), "down": (4 * WIDTH, WIDTH)}
LARGEST_BYTES = 4 * WIDTH * EMBEDDING_ROWS


def save(prefix: Path, tensors: dict) -> None:
    require("tensorflow").raw_ops.SaveV2(
        prefix=str(prefix),
        tensor_names=list(tensors),
        shape_and_slices=[""] * len(tensors),
        tensors=list(tensors.values()),
    )


def make_source(folder: Path, gigabytes: str) -> None:
    """The shapes of a transformer, with random weights."""
    shapes = {"embedding": (EMBEDDING_ROWS, WIDTH)}
    while sum(4 * np.prod(shape) for shape in shapes.values()) < float(gigabytes) * 1e9:
        layer = f"layer_{len(shapes)}"
        for name, shape in LAYER.items():
            shapes |= {f"{layer}/{name}/kernel": shape, f"{layer}/{name}/bias": shape[1:]}
    normal = require("tensorflow").random.normal
    save(folder / "source" / "model", {k: normal(s, stddev=0.02) for k, s in shapes.items()})


def tensorflow_alone(folder: Path, _: str) -> None:
    save(folder / "output" / "model", {"one": np.float32(1)})


def load_cast_save(folder: Path, dtype: str) -> None:
    tf = require("tensorflow")
    reader = tf.train.load_checkpoint(str(folder / "source" / "model"))
    tensors = {name: reader.get_tensor(name) for name in reader.get_variable_to_shape_map()}
    save(folder / "output" / "model", {k: tf.cast(v, dtype) for k, v in tensors.items()})


def graphhalf(folder: Path, dtype: str) -> None:
    convert_checkpoint(folder / "source", folder / "output", dtype=dtype)


def restore_later(folder: Path, dtype: str) -> None:
    """Restores first and then creates the variables, which themselves take half the file's size."""
    tf = require("tensorflow")
    with restore_on_create(folder / "source") as status:
        model = [
            tf.Variable(tf.zeros(variable.shape, dtype), name=variable.name)
            for variable in list_variables(folder / "source")
        ]
    assert len(status.restored) == len(model)


JOBS = {
    job.__name__: job
    for job in (make_source, tensorflow_alone, load_cast_save, graphhalf, restore_later)
}
COMPARED = (
    (load_cast_save, "float16"),
    (graphhalf, "float16"),
    (load_cast_save, "bfloat16"),
    (graphhalf, "bfloat16"),
    (graphhalf, "int8"),
    (restore_later, "float16"),
)


def run_here(job: str, folder: str, argument: str) -> None:
    require("tensorflow").zeros(1)
    start = time.perf_counter()
    JOBS[job](Path(folder), argument)
    seconds = time.perf_counter() - start
    unit = 1 if sys.platform == "darwin" else 1024
    print(json.dumps([seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit]))


def measure(job: str, folder: Path, argument: str = "", runs: int = 1) -> tuple[float, int]:
    """The median seconds and the highest peak of memory."""
    command = [sys.executable, "-m", "benchmarks.checkpoint", "--job", job, str(folder), argument]
    results = []
    for _ in range(runs):
        shutil.rmtree(folder / "output", ignore_errors=True)
        finished = subprocess.run(command, capture_output=True, text=True, check=False)
        if finished.returncode:
            sys.exit(finished.stderr)
        results.append(json.loads(finished.stdout))
    seconds, peaks = zip(*results, strict=True)
    return statistics.median(seconds), max(peaks)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--gigabytes", default="2", help="the size of the checkpoint")
    parser.add_argument("--runs", type=int, default=3, help="of each job")
    parser.add_argument("--job", nargs=3, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.job:
        run_here(*arguments.job)
        return

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        measure("make_source", folder, arguments.gigabytes)
        size = sum(file.stat().st_size for file in (folder / "source").iterdir())
        _, floor = measure("tensorflow_alone", folder)
        allowed = floor + 3 * LARGEST_BYTES + 100 * MIB
        print(f"{size / 1e9:.2f} GB, largest tensor {LARGEST_BYTES / MIB:.0f} MiB", end="; ")
        print(f"the `fast` extra is {'' if is_installed('numkong') else 'not '}installed")
        print(f"TensorFlow alone: {floor / MIB:.0f} MiB. Allowed: {allowed / MIB:.0f} MiB.\n")
        print(f"{'job':<16}{'type':<10}{'seconds':>8}{'peak MiB':>10}")
        for job, dtype in COMPARED:
            seconds, peak = measure(job.__name__, folder, dtype, arguments.runs)
            print(f"{job.__name__:<16}{dtype:<10}{seconds:>8.2f}{peak / MIB:>10.0f}", flush=True)


if __name__ == "__main__":
    main()

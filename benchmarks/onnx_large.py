"""Time and memory on large made-up ONNX models: `python -m benchmarks.onnx_large [JOB...]`.

Each figure is that of a whole process, imports included, with the input in the page cache.
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np

from benchmarks.speed import measure, write_chain

GRAPHHALF = [sys.executable, "-m", "graphhalf", "--quiet", "--no-verify"]
CONVERTER = """
import sys, onnx
from onnxruntime.transformers.float16 import convert_float_to_float16 as convert
is_large = sys.argv[3] == "True"  # its shape inference stops at 2 GB
model = convert(onnx.load(sys.argv[1]), keep_io_types=True, disable_shape_infer=is_large)
onnx.save(model, sys.argv[2], save_as_external_data=is_large)
"""


def write_layers(path: str, layers: int, width: int, is_external: bool) -> None:
    """Writes MatMul and Relu, over and over. No two kernels are equal."""
    import onnx
    from onnx import helper, numpy_helper

    rng = np.random.default_rng(0)
    ends = ([helper.make_tensor_value_info(f"h{n}", 1, ["N", width])] for n in (0, layers))
    graph = helper.make_graph([], "chain", *ends)
    with Path(path).with_name("weights").open("wb") as data:
        for n in range(layers):
            kernel = rng.standard_normal((width, width), np.float32) * (2 / width) ** 0.5
            tensor = numpy_helper.from_array(kernel, f"w{n}")
            if is_external:
                place = data.tell(), data.write(kernel)
                onnx.external_data_helper.set_external_data(tensor, "weights", *place)
                tensor.ClearField("raw_data")
            graph.initializer.append(tensor)
            graph.node.append(helper.make_node("MatMul", [f"h{n}", f"w{n}"], [f"p{n}"]))
            graph.node.append(helper.make_node("Relu", [f"p{n}"], [f"h{n + 1}"]))
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 13)])
    Path(path).write_bytes(model.SerializeToString())
    os.sync()


def print_error(source: str, small: str) -> None:
    """Compares the result in a default session of ONNX Runtime with the original in NumPy."""
    import onnx
    import onnxruntime

    kernels = onnx.load(source, load_external_data=False).graph.initializer
    shape = tuple(kernels[0].dims)
    x = wanted = np.random.default_rng(0).standard_normal((1, shape[0]), np.float32)
    with Path(source).with_name("weights").open("rb") as data:
        for _ in kernels:
            wanted = np.maximum(wanted @ np.fromfile(data, "f4", np.prod(shape)).reshape(shape), 0)
    (got,) = onnxruntime.InferenceSession(small).run(None, {"h0": x})
    print(f"  error in ONNX Runtime: {np.linalg.norm(got - wanted) / np.linalg.norm(wanted):.2%}")


def elsewhere(function, *arguments) -> None:
    """Calls it in another process, since a child's peak memory starts from its parent's."""
    script = f"from benchmarks.onnx_large import *; {function.__name__}{arguments!r}"
    subprocess.run([sys.executable, "-c", script], check=True)


def commands(folder: Path, is_external: bool = False) -> dict[str, list]:
    source, output = folder / "model.onnx", folder / "small.onnx"
    return {
        "cp": ["cp", folder / "weights" if is_external else source, output],
        "convert_float_to_float16": [
            sys.executable,
            "-c",
            CONVERTER,
            source,
            output,
            str(is_external),
        ],
        "graphhalf": [*GRAPHHALF, "--input", source, "--output", output],
    }


def inline(folder: Path) -> None:
    print("1 GB in 16 MatMuls")
    elsewhere(write_layers, str(folder / "model.onnx"), 16, 4096, False)
    elsewhere(write_chain, graph := str(folder / "model.pb"), 16, 4096)
    frozen = [*GRAPHHALF, "--input", graph, "--output", folder / "small"]
    quick, output = commands(folder), folder / "small.onnx"
    measure({"convert_float_to_float16": quick.pop("convert_float_to_float16")}, output, runs=1)
    times = measure({**quick, "as a frozen graph": frozen}, output, folder / "small")
    print(f"  {times['graphhalf'] / times['as a frozen graph']:.1f} times the frozen graph's time")
    others = {flag: [*quick["graphhalf"], flag] for flag in ("--slim", "--dtype=uint8")}
    measure(others, output, runs=1)


def external(folder: Path) -> None:
    print("4.6 GB with external data")
    elsewhere(write_layers, str(folder / "model.onnx"), 68, 4096, True)
    measure(commands(folder, is_external=True), folder / "small.onnx", runs=1)
    elsewhere(print_error, str(folder / "model.onnx"), str(folder / "small.onnx"))


def nodes(folder: Path) -> None:
    times = []
    for count in (5_000, 50_000):
        print(f"{count:,} small nodes")
        elsewhere(write_layers, str(folder / "model.onnx"), count // 2, 16, False)
        usual = commands(folder)
        others = {flag: [*usual["graphhalf"], flag] for flag in ("--slim", "--dtype=uint8")}
        times.append(measure(usual | others, folder / "small.onnx", runs=1))
    for label in list(times[0])[1:]:
        print(f"  {label:24} {times[1][label] / times[0][label]:7.1f} times that of 5,000")


JOBS = {job.__name__: job for job in (inline, external, nodes)}

if __name__ == "__main__":
    for name in sys.argv[1:] or JOBS:
        with tempfile.TemporaryDirectory() as scratch:
            JOBS[name](Path(scratch))

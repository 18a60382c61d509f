"""The nodes of the vector coding, in ONNX Runtime and in each release of OpenCV."""

import json
import subprocess

import numpy as np
import onnx
import onnxruntime
import pytest

from graphhalf import ShrinkOptions, load_tensor, shrink
from tests.graphs import error, noise
from tests.onnx.packed import shrink_to
from tests.onnx.test_onnx_input import PLACES, interface, run, write
from tests.onnx.test_packing import layer_model
from tests.releases import PYTHONS, Case, verdicts

RELEASES = [release for release in PYTHONS if release != "4.5"]
# The kernel's shape, the input's, the layer and the opset. The first three have a basis, and the
# first has more columns than float16 can number. Odd counts leave the last bytes half empty.
LAYERS = [
    ((37, 500, 3, 3), (500, 4, 4), "Conv<kernel_shape=[3,3]>", 13),
    ((67, 64, 2, 5), (64, 4, 6), "Conv<kernel_shape=[2,5]>", 9),
    ((96, 64, 1, 7), (64, 4, 8), "Conv<kernel_shape=[1,7]>", 17),
    ((128, 300, 1, 1), (300, 3, 3), "Conv<kernel_shape=[1,1]>", 7),
    ((129, 1, 7, 7), (129, 8, 8), "Conv<kernel_shape=[7,7], group=129>", 13),
    ((24, 130, 2, 2), (24, 4, 4), "ConvTranspose<kernel_shape=[2,2], strides=[2,2]>", 13),
    ((1001, 13), (13,), "Gemm<transB=1>", 13),
    ((256, 200), (256,), "MatMul", 13),
]
_COUNT_LAYERS = """
import sys, cv2
print([len(cv2.dnn.readNet(path).getLayerNames()) for path in sys.argv[1:]])
"""


def with_uneven_inputs(path, layer):
    """Scales the kernel's inputs from 0.001 to 1, so that they get every width."""
    model = onnx.load(path)
    kernel = onnx.numpy_helper.to_array(model.graph.initializer[0])
    axis = 0 if layer.startswith(("MatMul", "ConvTranspose")) else 1
    sizes = np.random.default_rng(0).permutation(np.geomspace(1, 1e-3, kernel.shape[axis]))
    kernel = kernel * np.expand_dims(sizes, [n for n in range(kernel.ndim) if n != axis])
    model.graph.initializer[0].raw_data = kernel.astype("f4").tobytes()
    onnx.save(model, path)
    return path


@pytest.fixture(scope="module")
def coded(tmp_path_factory):
    """For each layer and two widths: the original, the small file, and the width."""
    folder, files = tmp_path_factory.mktemp("coded"), []
    for number, (shape, sizes, layer, opset) in enumerate(LAYERS):
        model = layer_model(folder / f"{number}.onnx", shape, sizes, layer, opset)
        with_uneven_inputs(model, layer)
        for bits in 2, 5:
            shrink_to(bits, model, small := folder / f"{number}_{bits}.onnx", "vq")
            files.append((model, small, bits, noise(2, *sizes)))
    return files


def test_every_layer_runs_alike_everywhere(coded):
    cases, ops = [], set()
    for model, small, bits, x in coded:
        onnx.checker.check_model(small)
        y = run(small, x)
        assert 0 < error(run(model, x), y) < 2 * 2.0**-bits
        cases.append(Case(small, None, np.moveaxis(x, 1, -1), y, 1e-4))
        ops.update(node.op_type for node in onnx.load(small).graph.node)
    assert ops >= {"Add", "Concat", "Flatten", "Gather", "Slice", "Sum", "Transpose"}
    got = zip(cases, verdicts(cases, RELEASES), strict=True)
    assert {case.model.name: x for case, x in got if {*x.values()} != {"y"}} == {}


@pytest.mark.parametrize("release", RELEASES)
def test_opencv_decodes_it_once_as_it_loads(coded, release):
    """A node that is not folded gives the right numbers too, but slows every call."""
    paths = [str(path) for model, small, *_ in coded for path in (model, small)]
    command = [PYTHONS[release], "-c", _COUNT_LAYERS, *paths]
    counts = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
    assert counts[1::2] == counts[::2]


def test_onnx_runtime_decodes_it_once_as_it_loads(coded, tmp_path):
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_BASIC
    options.optimized_model_filepath = str(tmp_path / "loaded.onnx")
    for _, small, *_ in coded:
        onnxruntime.InferenceSession(small, options)
        assert len(onnx.load(tmp_path / "loaded.onnx").graph.node) == 1


def test_it_is_widened_to_what_it_computes(coded, tmp_path):
    for model, small, bits, x in coded:
        options = ShrinkOptions(dtype="float32", no_verify=True)
        wide = shrink(small, tmp_path / "wide.onnx", options)
        assert [weight.detail for weight in wide.weights] == [f"widened from vq{bits}"]
        assert abs(wide.bytes_after - model.stat().st_size) < 100
        assert error(run(small, x), run(wide.output, x)) < 1e-6
        assert np.array_equal(load_tensor(small, "w"), load_tensor(wide.output, "w"))


@pytest.mark.parametrize("place", PLACES)
def test_it_is_coded_and_widened_wherever_it_is(tmp_path, place):
    model, small = write(tmp_path / "model.onnx", PLACES[place]), tmp_path / "small.onnx"
    result = shrink_to(5, model, small, "vq")
    onnx.checker.check_model(small, full_check=True)
    assert 0 < error(run(model), run(small)) < 0.1 and interface(small) == interface(model)
    assert not shrink(small, tmp_path / "again.onnx", ShrinkOptions(ops="all")).weights
    wide = shrink(small, tmp_path / "wide.onnx", ShrinkOptions(dtype="float32"))
    assert abs(wide.bytes_after - result.bytes_before) < 100
    assert error(run(small), run(wide.output)) < 1e-6


@pytest.mark.parametrize("size", [0, 1e-20, 1e4])
def test_kernels_of_any_size_and_empty_channels_survive(tmp_path, size):
    kernel = noise(64, 64) * np.geomspace(1, 1e-6, 64, dtype="f4") * np.float32(size)
    kernel[:, 3] = 0
    model, plan = write(tmp_path / "model.onnx", values=kernel), tmp_path / "plan.json"
    shrink(model, None, ShrinkOptions(dry_run=True, no_verify=True, save_plan=plan))
    document = json.loads(plan.read_text())
    document["weights"][0]["storage"] = "vq4"
    plan.write_text(json.dumps(document))
    shrink(model, small := tmp_path / "small.onnx", ShrinkOptions(plan=plan, no_verify=True))
    wrong = (load_tensor(small, "w") - kernel).astype(float)
    assert small.stat().st_size < 0.3 * model.stat().st_size
    assert (np.abs(wrong).mean(axis=0) <= 0.2 * np.abs(kernel).mean(axis=0)).all()


def test_nodes_whose_shapes_do_not_fit_are_not_taken_for_a_kernel(coded, tmp_path):
    model = onnx.load(coded[0][1])
    next(x for x in model.graph.node if x.op_type == "Concat").attribute[0].i = 0
    onnx.save(model, tmp_path / "damaged.onnx")
    wide = shrink(
        tmp_path / "damaged.onnx",
        None,
        ShrinkOptions(dtype="float32", dry_run=True, no_verify=True),
    )
    assert "w" not in {weight.name for weight in wide.weights}

"""An input that has an initializer can still be fed after shrinking, and keeps its default."""

import json

import numpy as np
import onnx
import pytest

from graphhalf import ShrinkOptions, VerifyOptions, shrink, verify
from tests.graphs import error, noise
from tests.onnx.models import input_names, outputs, parsed, saved

X, STATE, KERNEL = noise(8, 256), noise(8, 256, seed=1), noise(256, 256, seed=2) / 16
CELL = """(float[8,256] x, float[8,256] h, float[8,256] c, float gain) => (float[8,256] y) {
    a = MatMul(h, w) b = Add(a, x) d = Add(b, c) y = Mul(d, gain)
}"""
FED = {"x": X, "h": X[::-1].copy(), "c": 3 * X, "gain": np.array(2, "f4")}


def cell():
    return parsed(CELL, w=KERNEL, h=STATE, c=STATE, gain=np.float32(1))


@pytest.fixture
def model(tmp_path):
    return saved(tmp_path / "model.onnx", cell())


@pytest.fixture
def small(tmp_path):
    return tmp_path / "small.onnx"


def assert_same_inputs(model, small):
    assert input_names(small) == input_names(model)
    for feed in {"x": X}, FED:
        assert error(outputs(model, **feed)[0], outputs(small, **feed)[0]) < 0.02


@pytest.mark.parametrize(
    "options",
    [
        {"ops": "all"},
        {"slim": True, "dtype": "uint8"},
        {"prune": True, "outputs": "y"},
        {"prune": True, "inputs": ["x", "h"], "outputs": "y"},
        {"max_error": 0.01, "samples": [{"x": X + n} for n in range(8)]},
        {"max_size": "40%", "slim": True, "samples": [{**FED, "x": X + n} for n in range(8)]},
    ],
)
def test_optional_inputs_stay(model, small, options):
    result = shrink(model, small, ShrinkOptions(**options))
    assert result.bytes_after < 0.6 * result.bytes_before
    assert_same_inputs(model, small)


def test_they_stay_where_the_weights_are_constant_nodes(tmp_path, small):
    proto = cell()
    constant = onnx.helper.make_node("Constant", [], ["w"], value=proto.graph.initializer[0])
    proto.graph.node.insert(0, constant)
    del proto.graph.initializer[0]
    shrink(model := saved(tmp_path / "model.onnx", proto), small, ShrinkOptions(slim=True))
    assert_same_inputs(model, small)


def test_a_float16_default_is_not_taken_for_a_shrunk_weight(tmp_path, small):
    text = """(float[8,256] x, float16[8,256] h) => (float[8,256] y) {
        a = Cast<to=1>(h) k = Cast<to=1>(w) b = MatMul(a, k) y = Add(b, x) }"""
    model = saved(tmp_path / "a.onnx", parsed(text, w=KERNEL.astype("f2"), h=STATE.astype("f2")))
    shrink(model, small, ShrinkOptions(dtype="float32"))
    feed = {"x": X, "h": X.astype("f2")}
    assert error(outputs(model, **feed)[0], outputs(small, **feed)[0]) < 1e-6


@pytest.mark.parametrize("ir_version", [3, 6])
def test_an_export_that_lists_every_weight_is_shrunk(tmp_path, small, ir_version):
    text = "(float[8,256] x, float[256,256] w, float[256] b) => (y) { y = Gemm(x, w, b) }"
    proto = parsed(text.replace("(y)", "(float[8,256] y)"), 9, ir_version, w=KERNEL, b=X[0])
    result = shrink(saved(tmp_path / "model.onnx", proto), small, ShrinkOptions(slim=True))
    assert input_names(small) == ["x"] and result.bytes_after < 0.51 * result.bytes_before
    assert error(X @ KERNEL + X[0], outputs(small, x=X)[0]) < 1e-3


def test_samples_feed_them(model, small, tmp_path):
    np.savez(samples := tmp_path / "samples.npz", **FED)
    check = shrink(model, small, ShrinkOptions(verify=True, samples=samples)).verification
    problems = {each.runtime: each.problem for each in check.runtimes}
    assert check.passed and "samples without" in problems["opencv"]
    deaf = cell()
    deaf.graph.node[-1].CopyFrom(onnx.helper.make_node("Identity", ["d"], ["y"]))
    assert verify(model, saved(small, deaf)).passed
    assert not verify(model, small, VerifyOptions(samples=samples)).passed


def test_a_plan_that_narrows_a_default_rounds_it_and_keeps_the_input(model, small, tmp_path):
    shrink(model, small, ShrinkOptions(save_plan=(path := tmp_path / "plan.json")))
    plan = json.loads(path.read_text())
    entry = next(entry for entry in plan["weights"] if entry["name"] == "h")
    entry.update(storage="float16", reason="selected")
    path.write_text(json.dumps(plan))
    shrink(model, small, ShrinkOptions(plan=path))
    (default,) = (tensor for tensor in onnx.load(small).graph.initializer if tensor.name == "h")
    assert np.array_equal(onnx.numpy_helper.to_array(default), STATE.astype("f2"))
    assert_same_inputs(model, small)

"""--slim on ONNX models."""

import cv2
import numpy as np
import onnx
import pytest

from graphhalf import CheckFailed, InputError, ShrinkOptions, shrink
from graphhalf.onnx.slimming import slim
from tests.conftest import DIGIT_IMAGES, DIGITS
from tests.graphs import error, noise, run_tensorflow
from tests.onnx.models import outputs, parsed, saved
from tests.onnx.test_onnx_input import PLACES, interface, run, write

X = noise(2, 16, 6, 6)
BODY = """{
    first_convolution = Conv<kernel_shape=[3,3]>(x, first_kernel)
    normalized = BatchNormalization(first_convolution, gamma, beta, mean, variance)
    copied = Identity(normalized)
    never_used = Mul(copied, gamma)
    rectified = Relu(copied)
    second_convolution = Conv<kernel_shape=[3,3], pads=[1,1,1,1]>(rectified, one_twin)
    y = Conv<kernel_shape=[3,3]>(second_convolution, other_twin)
}"""


@pytest.fixture
def model(tmp_path):
    head = '<ir_version: 7, opset_import: ["": 13]> g (float[N,16,6,6] x) => (float[N,16,2,2] y)'
    model = onnx.parser.parse_model(head + BODY.replace("copied, gamma", "copied, copied"))
    values = {x: abs(noise(16, seed=len(x))) for x in ("gamma", "beta", "mean", "variance")}
    values |= dict.fromkeys(("one_twin", "other_twin"), noise(16, 16, 3, 3, seed=1))
    values["first_kernel"] = noise(16, 16, 3, 3)
    model.graph.initializer.extend(onnx.numpy_helper.from_array(x, n) for n, x in values.items())
    onnx.save(onnx.shape_inference.infer_shapes(model), tmp_path / "model.onnx")
    return tmp_path / "model.onnx"


def test_only_the_layers_are_left(model, tmp_path):
    result = shrink(model, small := tmp_path / "small.onnx", ShrinkOptions(slim=True, verify=True))
    onnx.checker.check_model(small, full_check=True)
    graph = onnx.load(small).graph
    assert sorted(node.op_type for node in graph.node) == ["Cast"] * 2 + ["Conv"] * 3 + ["Relu"]
    assert (
        max(len(name) for node in graph.node for name in node.input) == 1 and not graph.value_info
    )
    assert error(run(model, X), run(small, X)) < 1e-3 and interface(small) == interface(model)
    assert {w.name for w in result.weights if w.bits == 16} == {"first_kernel", "one_twin"}


def test_keep_and_outputs_go_by_the_original_names(model, tmp_path):
    options = ShrinkOptions(slim=True, keep="first_k*", outputs="rectified")
    result = shrink(model, small := tmp_path / "small.onnx", options)
    assert noise(16, 16, 3, 3).tobytes() in small.read_bytes() and not result.warnings
    assert [value.name for value in onnx.load(small).graph.output] == ["rectified"]


@pytest.mark.parametrize("place", PLACES)
def test_wherever_the_weight_is(tmp_path, place):
    model, small = write(tmp_path / "model.onnx", PLACES[place]), tmp_path / "small.onnx"
    shrink(
        model, small, ShrinkOptions(slim=True, max_size="25%", samples=noise(16, 64), tolerance=0.1)
    )
    onnx.checker.check_model(small, full_check=True)
    assert error(run(model), run(small)) < 0.1 and interface(small) == interface(model)


def test_a_converted_model_keeps_its_names_in_the_report(tmp_path):
    plain, slim = (
        shrink(DIGITS, tmp_path / f"{slim}.onnx", ShrinkOptions(slim=slim, keep="conv2/*/read"))
        for slim in (False, True)
    )
    assert {(w.name, w.ops, w.storage) for w in slim.weights} == {
        (w.name, w.ops, w.storage) for w in plain.weights
    }
    assert slim.bytes_after < plain.bytes_after - 500
    net, images = cv2.dnn.readNetFromONNX(slim.output), np.load(DIGIT_IMAGES)[:4]
    net.setInput(images.transpose(0, 3, 1, 2))
    assert error(run_tensorflow(DIGITS, None, "scores", image=images), net.forward()) < 1e-3


def test_a_batch_norm_in_training_mode_is_never_folded(model, tmp_path):
    proto = onnx.load(model)
    proto.opset_import[0].version = 15
    proto.graph.node[1].attribute.append(onnx.helper.make_attribute("training_mode", 1))
    proto.graph.node[1].output.extend(["running_mean", "running_variance"])
    onnx.save(proto, model)
    with pytest.raises(InputError, match="normalized is in training mode"):
        shrink(model, tmp_path / "small.onnx", ShrinkOptions(slim=True))


def test_a_size_budget_does_not_pass_a_fault_off_as_rounding(model, tmp_path, monkeypatch):
    def faulty(model, *names):
        next(node for node in model.graph if node.op_type == "Relu").op_type = "Abs"
        return slim(model, *names)

    monkeypatch.setattr("graphhalf.onnx.model.slim", faulty)
    options = ShrinkOptions(slim=True, max_size="60%", samples=noise(8, 16, 6, 6))
    with pytest.raises(CheckFailed, match="first layer that differs is rectified"):
        shrink(model, tmp_path / "small.onnx", options)
    assert not (tmp_path / "small.onnx").exists()


@pytest.mark.parametrize("trap", ["the name of the new bias", "a kernel that is an output"])
def test_a_kernel_that_cannot_be_replaced_keeps_its_batch_norm(model, tmp_path, trap):
    proto = onnx.load(model)
    if "bias" in trap:
        proto.graph.initializer.append(onnx.numpy_helper.from_array(noise(16), "first_kernel_bias"))
        proto.graph.node[-1].input.append("first_kernel_bias")
    else:
        proto.graph.output.append(onnx.helper.make_tensor_value_info("first_kernel", 1, None))
    onnx.save(proto, model)
    result = shrink(model, small := tmp_path / "small.onnx", ShrinkOptions(slim=True, verify=True))
    assert result.verification.passed and interface(small) == interface(model)
    assert error(run(model, X), run(small, X)) < 1e-3


def slimmed(tmp_path, proto, x):
    """Returns every output before and after slimming, and the ops that are left."""
    model, small = saved(tmp_path / "model.onnx", proto), tmp_path / "small.onnx"
    shrink(model, small, ShrinkOptions(slim=True, no_repair=True))
    ops = [node.op_type for node in onnx.load(small).graph.node]
    return outputs(model, x=x), outputs(small, x=x), ops


@pytest.mark.parametrize(
    "layer", ["Gemm<beta=0.5>(x, w, c)", "Gemm<alpha=2.0, beta=0.0, transB=1>(x, w, c)"]
)
def test_a_batch_norm_is_folded_into_a_gemm_with_factors(tmp_path, layer):
    text = f"""(float[N,16] x) => (float[N,16] y) {{
        a = {layer} y = BatchNormalization(a, s, c2, c2, s) }}"""
    proto = parsed(text, w=noise(16, 16), c=9 * noise(16), c2=noise(16), s=abs(noise(16)) + 1)
    (wanted,), (got,), ops = slimmed(tmp_path, proto, noise(3, 16))
    assert error(wanted, got) < 1e-3 and "BatchNormalization" not in ops


def test_a_layer_whose_bias_is_left_blank_takes_in_its_batch_norm(tmp_path):
    text = """(float[N,16,6,6] x) => (float[N,16,6,6] y) {
        a = Conv(x, w) y = BatchNormalization(a, s, s, s, s) }"""
    proto = parsed(text, w=noise(16, 16, 1, 1), s=abs(noise(16)) + 1)
    proto.graph.node[0].input.append("")
    (wanted,), (got,), ops = slimmed(tmp_path, proto, X)
    assert error(wanted, got) < 1e-3 and "BatchNormalization" not in ops


@pytest.mark.parametrize("trap", ["statistics for each pixel", "float16", "no variance"])
def test_a_batch_norm_that_would_not_fold_exactly_stays(tmp_path, trap):
    kernel, x, scale, variance = noise(16, 16, 1, 1), X, np.ones(16, "f4"), np.ones(16, "f4")
    element, settings = "float", ""
    if trap == "float16":  # the folded kernel would overflow
        element, x, kernel = "float16", (X / 1000).astype("f2"), (300 * kernel).astype("f2")
        scale, variance = (300 * scale).astype("f2"), variance.astype("f2")
    elif trap == "no variance":
        settings, variance = "<epsilon=0.0>", 0 * variance
    else:
        settings, scale, variance = "<spatial=0>", noise(16, 6, 6), abs(noise(16, 6, 6)) + 1
    text = f"""({element}[N,16,6,6] x) => ({element}[N,16,6,6] y) {{
        a = Conv(x, w) y = BatchNormalization{settings}(a, s, v, v, v) }}"""
    proto = parsed(text, opset=8, w=kernel, s=scale, v=variance)
    (wanted,), (got,), ops = slimmed(tmp_path, proto, x)
    assert "BatchNormalization" in ops
    np.testing.assert_allclose(got, wanted, atol=0.02)


def test_outputs_keep_their_names_and_their_order(tmp_path):
    text = """(float[N,16] x) => (float[N,16] a, float[N,16] b, float[N,16] c, float[N,16] d) {
        a = MatMul(x, w) b = Identity(a) n = Neg(a) d = Identity(n) c = Identity(n) }"""
    wanted, got, _ = slimmed(tmp_path, parsed(text, w=noise(16, 16)), noise(3, 16))
    assert error(np.stack(wanted), np.stack(got)) < 1e-3
    assert interface(tmp_path / "small.onnx") == interface(tmp_path / "model.onnx")

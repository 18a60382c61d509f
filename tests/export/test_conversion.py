from collections import Counter

import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from graphhalf.export import large_kernels
from tests.conftest import DIGIT_IMAGES, DIGITS, TESTDATA
from tests.graphs import (
    batch_norm,
    build,
    conv,
    error,
    noise,
    placeholder,
    run_onnx_in,
    run_tensorflow,
    save,
    v1,
    weight,
)

X = noise(1, 8, 8, 16)


def assorted():
    data = tf.nn.relu(batch_norm(conv(placeholder(1, 8, 8, 16), "first", 64), "norm"))
    data = tf.nn.depthwise_conv2d(data, weight("depth", 5, 5, 64, 1), [1] * 4, "SAME")
    data = tf.nn.conv2d_transpose(data, weight("up", 2, 2, 8, 64), [1, 16, 16, 8], 2)
    data = tf.reshape(tf.nn.depth_to_space(data, 2), [1, -1])
    bias = weight("bias", values=noise(300) * 1e-3)  # so that it does not drown the signal
    data = tf.nn.bias_add(data @ weight("dense", 2048, 300), bias)
    return tf.matmul(data, weight("last", 12, 300), transpose_b=True)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return save(build(assorted), tmp_path_factory.mktemp("onnx") / "model.pb")


def narrowed(result):
    return {weight.name for weight in result.weights if weight.storage != "float32"}


@pytest.mark.parametrize(
    ("dtype", "size", "limit"),
    [("float32", 1.01, 1e-5), ("float16", 0.51, 2e-3), ("uint8", 0.26, 0.04)],
)
def test_opencv_5_1_gives_tensorflows_output(model, tmp_path, opencv51, dtype, size, limit):
    options = ShrinkOptions(dtype=dtype, ops=[] if dtype == "float32" else ["all"])
    result = shrink(model, tmp_path / "small.onnx", options)
    onnx.checker.check_model(result.output, full_check=True)
    assert (
        result.bytes_after == (tmp_path / "small.onnx").stat().st_size < size * result.bytes_before
    )
    assert error(run_tensorflow(model, X), run_onnx_in(opencv51, result.output, X)) < limit
    assert result.opencv_line == f'net = cv2.dnn.readNetFromONNX("{result.output}")'


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({}, "first depth up dense last"),
        ({"ops": ["Conv2D", "MatMul"]}, "first dense last"),
        ({"keep": ["first", "d*"]}, "up last"),
    ],
)
def test_weights_are_selected_by_their_tensorflow_names_and_ops(model, tmp_path, options, expected):
    result = shrink(model, tmp_path / "small.onnx", ShrinkOptions(**options))
    assert narrowed(result) == set(expected.split())


def test_the_range_guard_holds(tmp_path):
    graph_def = build(lambda: placeholder(1, 32) @ weight("w", values=noise(32, 32) * 1e6))
    options = ShrinkOptions(verify=True)
    result = shrink(save(graph_def, tmp_path / "model.pb"), tmp_path / "small.onnx", options)
    assert [(weight.name, weight.reason) for weight in result.weights] == [("w", "overflow")]


def test_a_budget_and_its_plan_work_as_for_a_pb(tmp_path, opencv51):
    images = np.load(DIGIT_IMAGES)
    np.save(tmp_path / "x.npy", images[:64])
    small, plan = tmp_path / "small.onnx", tmp_path / "plan.json"
    options = ShrinkOptions(
        max_error=0.01, samples=tmp_path / "x.npy", save_plan=plan, opencv_python=opencv51
    )
    result = shrink(DIGITS, small, options)
    assert result.bytes_after < 0.3 * result.bytes_before
    expected = run_tensorflow(DIGITS, None, "scores", image=images[64:])
    assert error(expected, run_onnx_in(opencv51, small, images[64:])) < 0.01
    shrink(DIGITS, tmp_path / "again.onnx", ShrinkOptions(plan=plan))
    assert (tmp_path / "again.onnx").read_bytes() == small.read_bytes()


def test_verify_fails_a_damaged_file_in_both_runtimes_and_finds_the_weight(
    model, tmp_path, opencv51
):
    small, options = tmp_path / "small.onnx", VerifyOptions(opencv_python=opencv51)
    shrink(model, small)
    assert verify(model, small, options).passed
    damaged = onnx.load(small)
    tensor = next(each for each in damaged.graph.initializer if each.name == "dense/float16")
    tensor.raw_data = np.frombuffer(tensor.raw_data, "f2")[::-1].tobytes()
    onnx.save(damaged, small)
    result = verify(model, small, options)
    assert [check.status for check in result.runtimes] == ["failed", "failed"]
    assert result.blame == ("dense",)


def test_a_graph_can_be_cut_around_what_onnx_lacks(tmp_path, opencv51):
    def awkward():
        decoded = tf.identity(tf.math.lgamma(placeholder(None, None, None, 16)), name="decoded")
        return conv(decoded, "a", 8) * v1.placeholder_with_default(2.0, [], name="gain")

    model, small = save(build(awkward), tmp_path / "model.pb"), tmp_path / "small.onnx"
    with pytest.raises(InputError, match=r"no conversion for Lgamma.*--inputs"):
        shrink(model, small)
    with pytest.raises(UsageError, match="--input-shape decoded="):
        shrink(model, small, ShrinkOptions(inputs="decoded"))
    shrink(model, small, ShrinkOptions(inputs="decoded", input_shapes={"": X.shape}))
    assert error(run_tensorflow(model, None, decoded=X), run_onnx_in(opencv51, small, X)) < 1e-3
    assert verify(model, small).passed


def with_bias(x):
    return tf.nn.bias_add(x, weight("bias", x.shape[-1]))


def decomposed_norm(x):
    return x * weight("scale", x.shape[-1]) + weight("shift", x.shape[-1])


LAYERS_OF_ONE_KERNEL = {
    "plain": lambda x: conv(x, "kernel", 64),
    "batch norm": lambda x: batch_norm(conv(x, "kernel", 64), "norm"),
    "bias, batch norm": lambda x: batch_norm(with_bias(conv(x, "kernel", 64)), "norm"),
    "spelled-out norm": lambda x: decomposed_norm(conv(x, "kernel", 64)),
    "bias, spelled-out norm": lambda x: decomposed_norm(with_bias(conv(x, "kernel", 64))),
    "dilated, batch norm": lambda x: batch_norm(conv(x, "kernel", 64, dilations=2), "norm"),
    "gated": lambda x: conv(x, "kernel", 64) * x,
    "transposed": lambda x: with_bias(
        tf.nn.conv2d_transpose(x, weight("kernel", 2, 2, 128, 64), [1, 12, 12, 128], 2)
    ),
    "volume": lambda x: with_bias(
        tf.nn.conv3d(x[:, None], weight("kernel", 1, 3, 3, 64, 64), [1] * 5, "SAME")
    ),
    "dense": lambda x: with_bias(tf.reshape(x, [1, -1]) @ weight("kernel", 2304, 40)),
    "turned": lambda x: tf.matmul(
        tf.reshape(x, [1, -1]), weight("kernel", 40, 2304), transpose_b=True
    ),
}


@pytest.mark.parametrize("layer", LAYERS_OF_ONE_KERNEL)
def test_a_large_kernel_bypasses_tf2onnx_with_its_name_and_no_more_nodes(
    layer, tmp_path, monkeypatch
):
    model = build(lambda: tf.nn.relu(LAYERS_OF_ONE_KERNEL[layer](placeholder(1, 6, 6, 64))))
    source, x = save(model, tmp_path / "model.pb"), noise(1, 6, 6, 64)
    put_back, held_back, op_types = large_kernels._put_back, [], []
    monkeypatch.setattr(large_kernels, "_put_back", lambda *x: held_back.append(1) or put_back(*x))
    for large, bypassed in (2**30, 0), (2**15, 1):
        monkeypatch.setattr(large_kernels, "_LARGE_VALUES", large)
        result = shrink(source, small := tmp_path / "small.onnx")
        assert len(held_back) == bypassed
        assert [w.name for w in result.weights if w.storage == "float16"] == ["kernel"]
        (got,) = onnxruntime.InferenceSession(small).run(None, {"x": x.transpose(0, 3, 1, 2)})
        assert error(run_tensorflow(source, x), got) < 1e-3
        op_types.append(Counter(node.op_type for node in onnx.load(small).graph.node))
    left_by_tf2onnx = Counter(["Mul", "Add"] if layer == "bias, spelled-out norm" else [])
    assert op_types[1] + left_by_tf2onnx == op_types[0]


@pytest.mark.parametrize("layer", [name for name in LAYERS_OF_ONE_KERNEL if "norm" not in name])
def test_a_kernel_with_nothing_to_merge_bypasses_tf2onnx_unchanged(layer, tmp_path, monkeypatch):
    model = build(lambda: LAYERS_OF_ONE_KERNEL[layer](placeholder(1, 6, 6, 64)))
    source, plans = save(model, tmp_path / "model.pb"), []
    for large in 2**30, 2**15:
        monkeypatch.setattr(large_kernels, "_LARGE_VALUES", large)
        shrink(source, tmp_path / "small.onnx", ShrinkOptions(save_plan=tmp_path / "plan.json"))
        plans.append((tmp_path / "plan.json").read_text())
    assert plans[0] == plans[1]  # which hold a fingerprint of the values


def scaled_convolution():
    """Its products are exact, so the fingerprint in a plan holds on any machine."""
    kernel = weight("kernel", values=np.arange(2304, dtype="f4").reshape(3, 3, 16, 16) % 7 - 3)
    scale = weight("scale", values=np.arange(1, 17, dtype="f4"))
    return tf.nn.conv2d(placeholder(*X.shape), kernel, 1, "SAME") * scale + (scale + 1)


def test_a_plan_of_version_1_knows_a_merged_kernel_by_its_old_name(tmp_path):
    source = save(build(scaled_convolution), tmp_path / "model.pb")
    options = ShrinkOptions(plan=TESTDATA / "released" / "plan_v1_onnx.json")
    result = shrink(source, small := tmp_path / "small.onnx", options)
    assert [w.name for w in result.weights if w.storage == "float16"] == ["Conv2D/merged_input"]
    (got,) = onnxruntime.InferenceSession(small).run(None, {"x": X.transpose(0, 3, 1, 2)})
    assert error(run_tensorflow(source, X), got) < 1e-5

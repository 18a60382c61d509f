"""What is particular to 8 bits. The patterns in test_float16 and test_opencv run at 8 bits too."""

from collections import Counter

import numpy as np
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, shrink, shrink_graph
from tests.graphs import (
    batch_norm,
    build,
    conv,
    error,
    nodes_of,
    noise,
    placeholder,
    run_opencv,
    run_tensorflow,
    save,
    values_for,
    weight,
)

X = noise(2, 8, 8, 16)


def to_uint8(graph_def, **options):
    return shrink_graph(graph_def, ShrinkOptions(dtype="uint8", **options))


def features():
    return conv(placeholder(None, 8, 8, 16), "a", 32)


def added_ops(original, small):
    return set(Counter(n.op for n in small.node) - Counter(n.op for n in original.node))


@pytest.mark.parametrize(
    "model", [lambda: batch_norm(features(), "norm"), lambda: features() * weight("scale", 32)]
)
def test_scales_fold_into_what_follows_at_no_cost(model):
    original = build(model)
    assert added_ops(original, to_uint8(original).graph_def) == {"Const", "Dequantize"}


def also_read_elsewhere():
    data = features()
    return batch_norm(data, "norm") * tf.tanh(data)


def shared_statistics():
    data = batch_norm(features(), "norm")
    return data * tf.compat.v1.get_default_graph().get_tensor_by_name("norm/mean/read:0")


@pytest.mark.parametrize("model", [also_read_elsewhere, shared_statistics])
def test_no_fold_where_another_node_would_see_it(model):
    original = build(model)
    small = to_uint8(original).graph_def
    assert nodes_of(small)["norm/mean"] == nodes_of(original)["norm/mean"]
    assert error(run_tensorflow(original, X), run_tensorflow(small, X)) < 0.02


def test_a_named_output_before_a_batch_norm_keeps_its_value():
    original = build(lambda: batch_norm(features(), "norm"))
    small = to_uint8(original, outputs=["a/conv", "y"]).graph_def
    assert error(run_tensorflow(original, X, "a/conv"), run_tensorflow(small, X, "a/conv")) < 0.02


def test_a_weak_channel_is_as_accurate_as_a_strong_one():
    kernel = noise(64, 32) * np.logspace(-3, 0, 32, dtype="f4")
    original = build(lambda: placeholder(None, 64) @ weight("w", values=kernel))
    x = noise(100, 64, seed=1)
    expected, got = run_tensorflow(original, x), run_tensorflow(to_uint8(original).graph_def, x)
    assert max(error(expected[:, channel], got[:, channel]) for channel in range(32)) < 0.012


def test_a_weak_channel_stays_accurate_ahead_of_a_dilated_layer_of_any_size():
    kernel = noise(3, 3, 16, 32) * np.logspace(-3, 0, 32, dtype="f4")

    def model():
        image = placeholder(None, None, None, 16)
        data = tf.nn.conv2d(image, weight("a", values=kernel), 1, "SAME", name="first")
        return tf.nn.atrous_conv2d(data, weight("b", 3, 3, 32, 8), 2, "SAME")

    original = build(model)
    small = to_uint8(original).graph_def
    expected, got = (run_tensorflow(graph_def, X, "first") for graph_def in (original, small))
    assert max(error(expected[..., channel], got[..., channel]) for channel in range(32)) < 0.012


@pytest.mark.parametrize(
    "kernel", [np.zeros((64, 32)), np.full((64, 32), 0.3), np.full((2048, 1), -7.0)]
)
def test_constant_kernels_decode_exactly_in_both_runtimes(tmp_path, kernel):
    graph_def = build(lambda: placeholder(None, len(kernel)) @ weight("w", *kernel.shape))
    nodes_of(graph_def)["w"].attr["value"].tensor.tensor_content = kernel.astype("<f4").tobytes()
    small = tmp_path / "small.pb"
    result = shrink(save(graph_def, tmp_path / "model.pb"), small, ShrinkOptions(dtype="uint8"))
    assert result.weights[0].storage == "uint8"
    x = np.eye(len(kernel), dtype="f4")[:8]
    np.testing.assert_allclose(run_tensorflow(small, x), kernel[:8], rtol=1e-6)
    np.testing.assert_allclose(run_opencv(small, x, result.text_graph), kernel[:8], rtol=1e-6)


def test_only_large_finite_kernels_go_to_8_bits():
    broken = values_for("broken", 64, 64)
    broken[0, 0] = np.nan

    def model():
        data = placeholder(None, 8) @ weight("small", 8, 64) @ weight("broken", values=broken)
        return data @ weight("large", 64, 2048) + weight("vector", 2048) + weight("table", 2, 2048)

    assert {w.name: w.storage for w in to_uint8(build(model), ops=["all"]).result.weights} == {
        "small": "float16",
        "broken": "float32",
        "large": "uint8",
        "vector": "float16",
        "table": "float16",
    }


def test_a_large_model_spares_its_smallest_kernels():
    def model():
        data = placeholder(None, 32) @ weight("first", 32, 64) @ weight("second", 64, 256)
        return data @ weight("bulk", 256, 1024)

    storage = {w.name: w.storage for w in to_uint8(build(model)).result.weights}
    assert storage == {"first": "float16", "second": "uint8", "bulk": "uint8"}


@pytest.mark.parametrize("narrow_range", [False, True])
@pytest.mark.parametrize("with_batch_norm", [False, True])
def test_a_quantization_aware_kernel_loses_nothing(with_batch_norm, narrow_range):
    def model():
        kernel = weight("w", 3, 3, 16, 32)
        if with_batch_norm:
            kernel *= weight("gamma", 32) * 30 * tf.math.rsqrt(tf.constant([0.5] * 32))
        kernel = tf.quantization.fake_quant_with_min_max_vars(kernel, -0.11, 0.17, 8, narrow_range)
        return tf.nn.conv2d(placeholder(None, 8, 8, 16), kernel, 1, "SAME")

    original = build(model)
    small = to_uint8(original, ops=["all"])
    assert small.result.bytes_after < 0.4 * small.result.bytes_before
    wide = shrink_graph(small.graph_def, ShrinkOptions(dtype="float32"))
    for graph_def in (small.graph_def, wide.graph_def):
        np.testing.assert_array_equal(run_tensorflow(graph_def, X), run_tensorflow(original, X))


def test_a_variance_that_the_fold_pushes_past_float16_stays_float32():
    kernel = noise(1, 1, 16, 256) * np.logspace(-3, 0, 256, dtype="f4")

    def model():
        data = tf.nn.conv2d(placeholder(None, 8, 8, 16), weight("a", values=kernel), 1, "SAME")
        vectors = [weight(name, values=np.linspace(1, 2, 256, dtype="f4")) for name in "gbmv"]
        return tf.compat.v1.nn.fused_batch_norm(data, *vectors, is_training=False)[0]

    original = build(model)
    small = to_uint8(original, ops=["all"])
    assert {w.name: w.reason for w in small.result.weights}["v"] == "overflow"
    assert error(run_tensorflow(original, X), run_tensorflow(small.graph_def, X)) < 0.01


@pytest.mark.parametrize("mode", ["MIN_FIRST", "MIN_COMBINED"])
@pytest.mark.parametrize("limits", [(-0.37, 1.21), (0.5, 2.0), (-3.0, -1.0)])
def test_widening_what_quantize_weights_wrote(mode, limits):
    codes = np.random.default_rng(0).integers(0, 256, (16, 16), dtype=np.uint8)

    def model():
        stored = tf.constant(codes, tf.quint8, name="w_quantized_const")
        return placeholder(None, 16) @ tf.quantization.dequantize(stored, *limits, mode, name="w")

    original, x = build(model), noise(4, 16)
    wide = shrink_graph(original, ShrinkOptions(dtype="float32")).graph_def
    assert [node.op for node in wide.node] == ["Placeholder", "Const", "MatMul", "Identity"]
    assert error(run_tensorflow(original, x), run_tensorflow(wide, x)) < 1e-5

"""Shrunk graphs in the real OpenCV: with our text graph, with the user's, and alone."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, shrink
from tests.conftest import DIGIT_IMAGES, DIGITS
from tests.graphs import (
    batch_norm,
    build,
    const,
    control_flow_v1,
    conv,
    error,
    load,
    noise,
    opencv_net,
    placeholder,
    run_opencv,
    run_tensorflow,
    save,
    v1,
    weight,
)

X = noise(2, 8, 8, 16)


def features(channels=16):
    return conv(placeholder(None, 8, 8, 16), "a", channels)


def dense(flat, inputs=1024):
    return tf.nn.bias_add(flat @ weight("dense", inputs, 10), weight("bias", 10))


def reshaped(*sizes):
    data = features()
    return tf.reshape(data, tf.stack([tf.shape(data)[0], *sizes]))


def flatten_by_product():
    data = features()
    return dense(tf.reshape(data, tf.stack([-1, tf.reduce_prod(tf.shape(data)[1:])])))


def flatten_of_known_shape():
    return dense(tf.reshape(features(), tf.stack([tf.constant([2, 8, 8, 16])[0], -1])))


def unfused_batch_norm():
    data, variance = features(), weight("variance", values=np.linspace(1, 2, 16, dtype="f4"))
    mean, beta, gamma = (weight(name, 16) for name in ("mean", "beta", "gamma"))
    return tf.nn.batch_normalization(data, mean, variance, beta, gamma, 1e-3)


def slim_softmax():
    logits = dense(reshaped(-1))
    return tf.reshape(tf.nn.softmax(tf.reshape(logits, [-1, 10])), tf.shape(logits))


def decomposed_softmax():
    logits = dense(reshaped(-1))
    exp = tf.exp(logits - tf.reduce_max(logits, -1, keepdims=True))
    return exp / tf.reduce_sum(exp, -1, keepdims=True)


def leaky_relu():
    data = features()
    return tf.maximum(0.1 * data, data)


def keras_style_control_inputs():
    kernel = weight("a", 3, 3, 16, 16)
    with tf.control_dependencies([kernel]):
        done = tf.no_op()
    data = tf.nn.conv2d(placeholder(None, 8, 8, 16), kernel, 1, "SAME")
    with tf.control_dependencies([done]):
        return tf.identity(data)


def zero_bias():
    zeros = tf.constant(0.0, shape=[16])
    return tf.nn.bias_add(features(), zeros)


def dilated():
    kernel = weight("a", 3, 3, 16, 16)
    return tf.nn.atrous_conv2d(placeholder(None, 8, 8, 16), kernel, 2, "SAME")


def shared_kernel():
    data, kernel = placeholder(None, 8, 8, 16), weight("a", 3, 3, 16, 16)
    return tf.nn.conv2d(tf.nn.relu(tf.nn.conv2d(data, kernel, 1, "SAME")), kernel, 1, "SAME")


def residual(with_bias):
    data = tf.nn.relu(features())
    branch = conv(data, "b", 16)
    return data + (tf.nn.bias_add(branch, weight("bias", 16)) if with_bias else branch)


def transposed():
    data = placeholder(2, 8, 8, 16)
    data = tf.nn.conv2d_transpose(data, weight("a", 3, 3, 24, 16), [2, 16, 16, 24], 2)
    return tf.nn.bias_add(data, weight("bias", 24))


def depthwise():
    data = features(64)
    return tf.nn.depthwise_conv2d(data, weight("depth", 5, 5, 64, 2), [1] * 4, "SAME")


def decoder(add):
    code = add(reshaped(-1) @ weight("code", 1024, 256), weight("bias", 256))
    return conv(tf.reshape(tf.nn.relu(code), [-1, 1, 1, 256]), "b", 8)


def split_dense():
    first, second = tf.split(tf.tanh(reshaped(-1) @ weight("halves", 1024, 64)), 2, 1)
    return dense(first + second, 32)


def mixed_layouts():
    data = tf.transpose(tf.nn.bias_add(features(), weight("first", 16)), [0, 3, 1, 2])
    return tf.transpose(tf.nn.bias_add(data, weight("second", 16), "NCHW"), [0, 2, 3, 1])


MODELS = {
    "bias": lambda: tf.nn.bias_add(features(), weight("bias", 16)),
    "bias as add": lambda: features() + weight("bias", 16),
    "scale": lambda: features() * weight("scale", 16) + weight("bias", 16),
    "batch norm": lambda: batch_norm(features(), "norm"),
    "bias and batch norm": lambda: batch_norm(tf.nn.bias_add(features(), weight("b", 16)), "norm"),
    "unfused batch norm": unfused_batch_norm,
    "flatten": lambda: dense(reshaped(-1)),
    "flatten by product": flatten_by_product,
    "flatten of known shape": flatten_of_known_shape,
    "dense with add": lambda: reshaped(-1) @ weight("dense", 1024, 10) + weight("bias", 10),
    "slim softmax": slim_softmax,
    "spelled-out softmax": decomposed_softmax,
    "leaky relu": leaky_relu,
    "dilated": dilated,
    "dilated batch norm": lambda: batch_norm(dilated(), "norm"),
    "shared kernel": shared_kernel,
    "residual": lambda: residual(False),
    "residual after bias": lambda: residual(True),
    "transposed": transposed,
    "depthwise": depthwise,
    "dense into an image": lambda: decoder(tf.nn.bias_add),
    "dense with add into an image": lambda: decoder(tf.add),
    "split dense": split_dense,
    "mixed layouts": mixed_layouts,
}
ONLY_WITH_TEXT_GRAPH = {
    "boxes": lambda: reshaped(-1, 4),
    "fixed rows": lambda: reshaped(256, 4),
    "control inputs": keras_style_control_inputs,
    "zero bias": zero_bias,
    "reshaped bias": lambda: tf.nn.bias_add(features(), tf.reshape(weight("b", 4, 4), [16])),
}


def shrink_to(folder, graph_def, **options):
    original = save(graph_def, folder / "model.pb")
    return original, shrink(original, folder / "small.pb", ShrinkOptions(**options))


@pytest.mark.parametrize(("dtype", "tolerance"), [("float16", 1e-3), ("uint8", 0.03)])
@pytest.mark.parametrize("standalone", [False, True])
@pytest.mark.parametrize("name", MODELS)
def test_both_runtimes_give_the_originals_output(tmp_path, name, standalone, dtype, tolerance):
    original, result = shrink_to(tmp_path, build(MODELS[name]), dtype=dtype, standalone=standalone)
    assert (result.text_graph is None) == standalone
    assert dtype in {weight.storage for weight in result.weights}
    in_tensorflow = run_tensorflow(tmp_path / "small.pb", X)
    assert error(run_tensorflow(original, X), in_tensorflow) < tolerance
    assert error(in_tensorflow, run_opencv(result.output, X, result.text_graph)) < 1e-5

    # Code that asks OpenCV for a layer by name must get what it got before.
    before, after = opencv_net(original), opencv_net(result.output, result.text_graph)
    assert after.getUnconnectedOutLayersNames() == before.getUnconnectedOutLayersNames()


@pytest.mark.parametrize("name", ONLY_WITH_TEXT_GRAPH)
def test_the_text_graph_resolves_what_opencv_cannot(tmp_path, name):
    original, result = shrink_to(tmp_path, build(ONLY_WITH_TEXT_GRAPH[name]))
    assert (
        error(run_tensorflow(original, X), run_opencv(result.output, X, result.text_graph)) < 1e-3
    )


def test_the_summary_ends_with_a_line_that_loads_the_result(cli, tmp_path):
    outcome = cli("--input", DIGITS, "--output", tmp_path / 'a "naïve" [1].pb')
    scope = {"cv2": cv2}
    exec(outcome.out.splitlines()[-1], scope)
    images = np.load(DIGIT_IMAGES)
    scope["net"].setInput(images.transpose(0, 3, 1, 2))
    assert error(run_opencv(DIGITS, images), scope["net"].forward()) < 1e-3


def test_outputs_keep_their_order_when_consts_come_first(tmp_path):
    def model():
        kernels = [const(f"w{i}", 1, 1, 16, 16 + i) for i in (2, 0, 1)]
        data = placeholder(None, 8, 8, 16)
        return [tf.nn.conv2d(data, kernels[i], 1, "SAME") for i in range(3)][-1]

    original, result = shrink_to(tmp_path, build(model))
    before, after = opencv_net(original), opencv_net(result.output, result.text_graph)
    assert after.getUnconnectedOutLayersNames() == before.getUnconnectedOutLayersNames()
    assert error(run_opencv(original, X), run_opencv(result.output, X, result.text_graph)) < 1e-3


def test_a_graph_that_needs_opencvs_clean_up_gets_no_text_graph(tmp_path):
    def model():
        with control_flow_v1():
            data = tf.nn.relu(features())
            is_training = v1.placeholder_with_default(False, [], name="training")
            return tf.cond(tf.logical_not(is_training), lambda: data, lambda: data * 0)

    assert shrink(DIGITS, tmp_path / "small.pb").text_graph  # it must not outlive its model
    _, result = shrink_to(tmp_path, build(model))
    assert result.text_graph is None and result.opencv_line is None
    assert "--set-input training=false" in result.opencv[1].remedy
    assert not (tmp_path / "small.pbtxt").exists()


def test_prelu_slopes_stay_float32_because_opencv_would_flip_them(tmp_path):
    def model():
        data = features(256)
        return tf.nn.relu(data) + const("slopes", 256) * tf.nn.relu(-data)

    original, result = shrink_to(tmp_path, build(model), ops=["all"], standalone=True)
    assert {w.name: w.reason for w in result.weights}["slopes"] == "unsupported"
    assert error(run_opencv(original, X), run_opencv(result.output, X)) < 1e-3


def test_standalone_also_applies_to_a_graph_that_is_shrunk_already(tmp_path):
    shrink(DIGITS, tmp_path / "casts.pb")
    shrink(tmp_path / "casts.pb", tmp_path / "alone.pb", ShrinkOptions(standalone=True))
    images = np.load(DIGIT_IMAGES)
    assert error(run_opencv(DIGITS, images), run_opencv(tmp_path / "alone.pb", images)) < 1e-3


@pytest.mark.parametrize("whose", ["theirs", "edited"])
def test_a_text_graph_that_is_not_ours_is_never_replaced(tmp_path, whose):
    output, usual = tmp_path / "small.pb", tmp_path / "small.pbtxt"
    assert shrink(DIGITS, output).text_graph == shrink(DIGITS, output).text_graph == str(usual)
    text = usual.read_text().replace("scores", "renamed") if whose == "edited" else "# mine\n"
    usual.write_text(text)
    shrink(DIGITS, tmp_path / "small.pb", ShrinkOptions(standalone=True))
    result = shrink(DIGITS, output)
    assert usual.read_text() == text
    assert result.text_graph == str(tmp_path / "small.graphhalf.pbtxt") and result.warnings
    assert run_opencv(output, np.load(DIGIT_IMAGES), result.text_graph).shape == (360, 10)


def text_graph_of(graph_def):
    config = v1.GraphDef(node=[n for n in graph_def.node if n.op not in ("Const", "Identity")])
    for node in config.node:
        node.input[:] = [name.removesuffix("/read") for name in node.input]
    return config


@pytest.fixture
def detector(tmp_path):
    """A graph, and a text graph in the style of OpenCV's tools for detectors."""

    def model():
        data = tf.nn.relu(batch_norm(features(64), "norm"))
        boxes = tf.nn.bias_add(conv(data, "boxes", 8), weight("boxes/bias", 8))
        scores = tf.nn.bias_add(conv(data, "scores", 8), weight("scores/bias", 8))
        return tf.concat([boxes, scores], 3, name="heads")

    graph_def = build(model)
    config = text_graph_of(graph_def)
    for node in config.node:
        if node.name == "boxes/conv":
            node.attr["loc_pred_transposed"].b = True
    (tmp_path / "model.pbtxt").write_text(str(config))
    return save(graph_def, tmp_path / "model.pb"), tmp_path / "model.pbtxt"


@pytest.mark.parametrize("standalone", [False, True])
def test_a_users_text_graph_works_unchanged_with_float16(detector, tmp_path, standalone):
    model, config = detector
    options = ShrinkOptions(config=config, ops=["all"], standalone=standalone)
    result = shrink(model, tmp_path / "small.pb", options)
    assert result.text_graph == str(config) and not (tmp_path / "small.pbtxt").exists()
    assert error(run_opencv(model, X, config), run_opencv(result.output, X, config)) < 1e-3


def test_8_bits_update_a_copy_of_the_users_text_graph(detector, tmp_path):
    model, config = detector
    text = config.read_text()
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(config=config, dtype="uint8"))
    assert config.read_text() == text and result.text_graph == str(tmp_path / "small.pbtxt")
    got = run_opencv(result.output, X, result.text_graph)
    assert error(run_opencv(model, X, config), got) < 0.02
    assert error(run_tensorflow(model, X), run_tensorflow(load(result.output), X)) < 0.02
    with pytest.raises(cv2.error):  # better than scores that lack their scales
        opencv_net(result.output, config)


def test_the_users_text_graph_still_works_at_8_bits_if_every_scale_can_be_folded(
    detector, tmp_path
):
    model, config = detector
    options = ShrinkOptions(config=config, dtype="uint8", keep=["scores"])
    result = shrink(model, tmp_path / "small.pb", options)
    for text_graph in config, result.text_graph:
        assert error(run_opencv(model, X, config), run_opencv(result.output, X, text_graph)) < 0.02


@pytest.mark.parametrize("add", [tf.nn.bias_add, tf.add])
def test_a_matrix_stays_a_matrix_in_the_users_text_graph(tmp_path, add):
    def model():
        code = add(tf.reduce_mean(features(), [1, 2]) @ weight("code", 16, 256), weight("b", 256))
        return conv(tf.reshape(code, [-1, 1, 1, 256]), "last", 8)

    config = tmp_path / "model.pbtxt"
    config.write_text(str(text_graph_of(build(model))))
    original, result = shrink_to(tmp_path, build(model), config=config, dtype="uint8")
    got = run_opencv(result.output, X, result.text_graph)
    assert error(run_tensorflow(load(result.output), X), got) < 1e-5
    assert error(run_tensorflow(original, X), got) < 0.03


@pytest.mark.parametrize("outputs", [[], ["scores/conv"]])
def test_opencv_5_0_is_checked_at_any_layer(detector, tmp_path, opencv50, outputs):
    model, config = detector
    options = ShrinkOptions(config=config, outputs=outputs, verify=True, opencv_python=opencv50)
    check = shrink(model, tmp_path / "small.pb", options).verification.runtimes[1]
    assert check.version.startswith("5.0") and 0 < check.outputs[0].relative_error < 1e-3


def test_opencv_5_0_runs_a_batch_through_an_unfused_batch_norm(tmp_path, opencv50):
    options = {"verify": True, "opencv_python": opencv50, "input_shapes": {"x": X.shape}}
    _, result = shrink_to(tmp_path, build(unfused_batch_norm), **options)
    assert [check.status for check in result.verification.runtimes] == ["passed", "passed"]


def test_a_text_graph_of_another_model_is_refused(detector, tmp_path):
    with pytest.raises(InputError, match="made for this model"):
        shrink(DIGITS, tmp_path / "small.pb", ShrinkOptions(config=detector[1]))


def test_bfloat16_says_that_it_is_for_tensorflow_only(cli, tmp_path):
    outcome = cli("--input", DIGITS, "--output", tmp_path / "small.pb", "--dtype", "bfloat16")
    assert "TensorFlow only" in outcome.out and "cv2" not in outcome.out
    assert [path.name for path in tmp_path.iterdir()] == ["small.pb"]


@pytest.mark.parametrize("dtype", ["uint8", "int32", "float64"])
def test_a_layout_is_restated_only_where_tensorflow_allows_it(tmp_path, dtype):
    def gated():
        x = tf.cast(placeholder(1, 8, 8, 16, dtype=dtype), tf.float32)
        rows = tf.reshape(x, [-1, 64]) @ weight("w", 64, 64)
        return rows * tf.sigmoid(rows / 100)

    original, result = shrink_to(tmp_path, build(gated), dtype="uint8", standalone=True)
    x = abs(30 * noise(1, 8, 8, 16)).astype(dtype)
    assert error(run_tensorflow(original, x), run_tensorflow(load(result.output), x)) < 0.03

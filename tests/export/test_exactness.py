"""A conversion keeps the model's function, inputs and outputs, or it is refused."""

import cv2
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, shrink, verify
from tests.graphs import (
    build,
    control_flow_v1,
    conv,
    error,
    noise,
    placeholder,
    run_tensorflow,
    save,
    v1,
    weight,
)

IMAGE, ROW = noise(1, 9, 8, 4), noise(1, 64)


def run_onnx(path, outputs=("y",), **feed):
    feed = {name: x.transpose(0, 3, 1, 2) if x.ndim == 4 else x for name, x in feed.items()}
    return onnxruntime.InferenceSession(path).run(list(outputs), feed)


def backwards(x):
    return tf.scan(tf.add, x[0], tf.zeros([8, 4]), reverse=True, name="culprit")


def backwards_in_tensorflow_1(x):
    with control_flow_v1():
        return backwards(x)


def soft_suppression(x):
    with tf.name_scope("culprit"):
        return tf.image.non_max_suppression_with_scores(x[0, 0], x[0, 1, :, 0], 3, 0.5, 0.0, 0.5)[1]


REFUSED = {
    "by whole factors": lambda x: v1.image.resize_area(x, [4, 5], name="culprit"),
    "method is nearest": lambda x: tf.image.crop_and_resize(
        x, [[0.1, 0.1, 0.8, 0.9]], [0], [5, 5], "nearest", name="culprit"
    ),
    "across channels": lambda x: tf.nn.max_pool(
        x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID", name="culprit"
    ),
    "soft suppression": soft_suppression,
    "one place after another": backwards,
    "from the first": backwards_in_tensorflow_1,
    "no conversion for Lgamma": lambda x: tf.map_fn(lambda y: tf.math.lgamma(y, name="culprit"), x),
    "must be Const": lambda x: tf.reduce_max(x, tf.argmax(x[0, 0, 0]), True, name="culprit"),
    "float64": lambda x: tf.unique(tf.cast(x[0, 0, 0], tf.float64), name="culprit")[0],
    "for training": lambda x: v1.nn.fused_batch_norm(x, *noise(2, 4), name="culprit")[1],
    "Could not find an implementation": lambda x: tf.atan(tf.cast(x, tf.float64), name="culprit"),
}


@pytest.mark.parametrize("reason", REFUSED)
def test_an_op_without_an_exact_form_is_refused_by_name_and_can_be_cut_off(reason, tmp_path):
    graph_def = build(lambda: REFUSED[reason](conv(placeholder(*IMAGE.shape), "layer", 4)))
    model, small = save(graph_def, tmp_path / "model.pb"), tmp_path / "small.onnx"
    with pytest.raises(InputError, match=f"{reason}.*--outputs") as refusal:
        shrink(model, small, ShrinkOptions(outputs="y"))
    assert "culprit" in str(refusal.value)
    assert not small.exists()
    shrink(model, small, ShrinkOptions(outputs="layer/conv"))
    (got,) = run_onnx(small, ["layer/conv"], x=IMAGE)
    assert error(run_tensorflow(model, IMAGE, "layer/conv"), got) < 1e-3


def test_an_open_size_that_is_refused_converts_once_it_is_fixed(tmp_path):
    graph_def = build(lambda: tf.nn.avg_pool(placeholder(1, None, None, 4), 2, 5, "SAME"))
    model, small = save(graph_def, tmp_path / "model.pb"), tmp_path / "small.onnx"
    with pytest.raises(InputError, match=r"image of variable size.*--input-shape"):
        shrink(model, small)
    shrink(model, small, ShrinkOptions(input_shapes={"x": IMAGE.shape}))
    assert error(run_tensorflow(model, IMAGE), run_onnx(small, x=IMAGE)[0]) < 1e-6


def test_an_image_is_padded_to_a_multiple_of_four_at_any_size(tmp_path):
    def padded():
        rest = -tf.shape(x := placeholder(1, None, None, 4)) % 4
        return tf.pad(conv(x, "layer", 4), [[0, 0], [0, rest[1]], [0, rest[2]], [0, 0]])

    shrink(model := save(build(padded), tmp_path / "model.pb"), small := tmp_path / "small.onnx")
    (got,) = run_onnx(small, x=(x := noise(1, 9, 11, 4)))
    assert got.shape == (1, 12, 12, 4)
    assert error(run_tensorflow(model, x), got) < 1e-3


def test_outputs_of_every_kind_keep_their_names(tmp_path):
    def ends():
        y = (x := placeholder(1, 64)) @ weight("w", 64, 64)
        for name, value in {
            "mask": y > 0,
            "anchors": noise(3, 4),
            "names": ["a"],
            "twin": y,
        }.items():
            tf.identity(value, name)
        with control_flow_v1():
            tf.cond(x[0, 0] > 0, lambda: y * 2, lambda: y * 3, name="branch")
            tf.while_loop(lambda i, h: i < 3, lambda i, h: (i + 1, tf.tanh(h)), [0, y], name="rnn")
        return y

    names = ["mask", "anchors", "names", "twin", "branch/Merge", "rnn/Exit", "rnn/Exit_1", "w", "y"]
    model, small = save(build(ends), tmp_path / "model.pb"), tmp_path / "small.onnx"
    shrink(model, small, ShrinkOptions(outputs=names, dtype="float32"))
    for name, got in zip(names, run_onnx(small, names, x=ROW), strict=True):
        expected = np.asarray(run_tensorflow(model, ROW, name))
        if name == "names":
            assert got.tolist() == ["a"]
        else:
            assert np.allclose(expected, got, atol=1e-5), name


def with_options():
    temperature = v1.placeholder_with_default(2.0, [], "temperature")
    state = v1.placeholder_with_default(noise(1, 64, seed=1), [None, 64], "state")
    return tf.nn.softmax((placeholder(1, 64) + state) @ weight("w", 64, 64) / temperature)


@pytest.mark.parametrize("slim", [False, True])
def test_an_optional_input_can_be_fed_or_left_out(slim, tmp_path):
    model, small = save(build(with_options), tmp_path / "model.pb"), tmp_path / "small.onnx"
    shrink(model, small, ShrinkOptions(slim=slim))
    for feed in {}, {"temperature": np.array(0.1, "f4")}, {"state": noise(3, 64) * 9}:
        assert error(run_tensorflow(model, ROW, **feed), run_onnx(small, x=ROW, **feed)[0]) < 2e-3
    net = cv2.dnn.readNetFromONNX(str(small))
    net.setInput(ROW)
    assert error(run_tensorflow(model, ROW), net.forward()) < 1e-3
    assert verify(model, small).passed


def test_an_optional_input_that_onnx_needs_constant_is_refused_until_it_is_set(tmp_path):
    def best():
        axis = v1.placeholder_with_default(1, [], "axis")
        return tf.reduce_max(placeholder(1, 64) @ weight("w", 64, 64), axis, keepdims=True)

    model, small = save(build(best), tmp_path / "model.pb"), tmp_path / "small.onnx"
    with pytest.raises(InputError, match="--set-input: axis"):
        shrink(model, small)
    shrink(model, small, ShrinkOptions(set_inputs={"axis": 0}))
    assert error(run_tensorflow(model, ROW, axis=0), run_onnx(small, x=ROW)[0]) < 1e-3


@pytest.mark.parametrize(
    ("name", "when_set", "stays"),
    [
        ("flag", lambda y: tf.nn.dropout(y, 0.5), False),
        ("is_training", lambda y: y * 2, False),
        ("mirrored", lambda y: y[:, ::-1], True),
    ],
)
def test_a_boolean_input_stays_unless_it_switches_training_on(name, when_set, stays, tmp_path):
    def branching():
        y, flag = (
            placeholder(1, 64) @ weight("w", 64, 64),
            v1.placeholder_with_default(False, [], name),
        )
        with control_flow_v1():
            return tf.cond(flag, lambda: when_set(y), lambda: y)

    model, small = save(build(branching), tmp_path / "model.pb"), tmp_path / "small.onnx"
    shrink(model, small)
    optional = onnxruntime.InferenceSession(small).get_overridable_initializers()
    assert [each.name for each in optional] == [name] * stays
    for feed in {}, {name: np.array(True)} if stays else {}:
        assert error(run_tensorflow(model, ROW, **feed), run_onnx(small, x=ROW, **feed)[0]) < 1e-3

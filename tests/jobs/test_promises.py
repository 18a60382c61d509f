"""What graphhalf says of OpenCV is followed to the letter, and has to give TensorFlow's numbers."""

import re
import shlex
from types import SimpleNamespace

import cv2
import numpy as np
import pytest
import tensorflow as tf
from google.protobuf import text_format

from graphhalf import CheckFailed, RunError, ShrinkOptions, UsageError, inspect, shrink, verify
from tests.graphs import (
    build,
    const,
    control_flow_v1,
    conv,
    error,
    load,
    nodes_of,
    noise,
    placeholder,
    run_opencv,
    run_tensorflow,
    save,
    v1,
)
from tests.releases import PYTHONS, not_failing

X = noise(1, 8, 8, 16)
WITH_IMPORTER = ("4.5", "4.10", "4.14", "5.0")


def image():
    return placeholder(1, 8, 8, 16)


def two_layers():
    return conv(tf.nn.relu(conv(image(), "a", 64)), "b", 64)


def pixel_softmax():
    return tf.nn.softmax(conv(image(), "a", 32) * 20)


def transposed_kernel():
    rows = tf.reshape(conv(image(), "a", 32), [-1, 32])
    return tf.matmul(rows, const("square", 32, 32), transpose_b=True)


def dilated_with_bias():
    blocks = tf.space_to_batch_nd(image(), [2, 2], [[2, 2], [2, 2]])
    y = tf.nn.bias_add(tf.nn.conv2d(blocks, const("w", 3, 3, 16, 64), 1, "VALID"), const("b", 64))
    return tf.batch_to_space(y, [2, 2], [[0, 0], [0, 0]])


def dilated_for_any_size():
    return conv(placeholder(1, None, None, 16), "a", 32, dilations=2)


def clipped():
    return conv(tf.clip_by_value(conv(image(), "a", 32), -0.1, 0.2), "b", 32)


def followed(result, output=""):
    """Runs the load line as it is printed."""
    exec(result.opencv_line, names := {"cv2": cv2})
    names["net"].setInput(np.ascontiguousarray(np.moveaxis(X, -1, 1)))
    y = names["net"].forward(output)
    return np.moveaxis(y, 1, -1) if y.ndim == 4 and result.output.endswith(".pb") else y


@pytest.fixture
def saved(tmp_path):
    return lambda function: save(build(function), tmp_path / "model.pb")


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
@pytest.mark.parametrize("function", [pixel_softmax, transposed_kernel, dilated_with_bias, clipped])
def test_a_text_graph_mends_what_opencv_misreads(saved, tmp_path, function, dtype):
    model = saved(function)
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(dtype=dtype, verify=True))
    assert result.opencv_releases == ("4.14",) and inspect(model).opencv_releases == ()
    assert not_failing(result) == not_failing(inspect(model)) == ("4.10", "4.14", "5.0")
    assert [check.reference for check in result.verification.runtimes] == ["tensorflow"] * 2
    assert error(run_tensorflow(model, X), followed(result)) < 0.02


def test_what_nothing_mends_is_named_with_a_remedy_that_works(cli, saved, tmp_path):
    model = saved(dilated_for_any_size)
    outcome = cli("--input", model, "--output", tmp_path / "small.pb")
    assert "at a/conv: it miscomputes Conv2D with dilations" in outcome.out
    assert "readNet" not in outcome.out and not_failing(inspect(model)) == ()
    assert "--output model.onnx" in outcome.out
    result = shrink(model, tmp_path / "model.onnx")
    assert "4.14" in result.opencv_releases
    assert error(run_tensorflow(model, X), followed(result)) < 1e-3


def test_a_misreading_is_named_and_fails_only_if_opencv_was_asked_for(saved, tmp_path):
    model, small = saved(dilated_for_any_size), tmp_path / "small.pb"
    np.save(samples := tmp_path / "x.npy", X)
    result = shrink(model, small, ShrinkOptions(verify=True, samples=samples))
    assert result.verification.passed and result.opencv_line is None
    assert {each.node for each in result.opencv if each.version} == {"a/conv"}
    with pytest.raises(CheckFailed) as failure:
        shrink(model, small, ShrinkOptions(verify=True, samples=samples, runtimes="opencv"))
    assert failure.value.result.verification.blame == ()


def test_each_python_is_checked_and_a_pass_is_claimed(saved, tmp_path):
    model = saved(lambda: tf.floor(conv(image(), "a", 32) * 1e-3))
    assert shrink(model, tmp_path / "small.onnx").opencv_releases == ("4.14",)
    releases = sorted(PYTHONS.keys() & {"4.14", "5.1"})
    pythons = [PYTHONS[release] for release in releases]
    options = ShrinkOptions(dtype="float32", verify=True, runtimes="opencv", opencv_python=pythons)
    assert list(shrink(model, tmp_path / "small.onnx", options).opencv_releases) == releases


def test_a_release_that_refuses_the_original_too_is_marked_as_failing(cli, saved, tmp_path):
    model = saved(lambda: tf.math.lgamma(conv(image(), "a", 32) + 3))
    outcome = cli("--input", model, "--output", tmp_path / "small.pb", "--verify")
    assert outcome.code == 0 and "readNet" not in outcome.out and "Lgamma" in outcome.out


def test_the_summary_says_how_to_feed_each_input(saved, tmp_path):
    notes = shrink(saved(two_layers), tmp_path / "small.pb").notes
    assert "The input x takes NCHW, as blobFromImage gives it: 1x16x8x8." in notes
    sequence = saved(lambda: placeholder(1, 5, 32) @ const("w", 32, 64))
    assert "cv2.Mat(x, wrap_channels=False)" in shrink(sequence, tmp_path / "small.onnx").notes[-1]


@pytest.mark.parametrize("standalone", [False, True])
def test_an_inner_output_is_right_under_its_name(saved, tmp_path, standalone):
    model = saved(two_layers)
    options = ShrinkOptions(dtype="uint8", standalone=standalone, outputs=["a/conv", "y"])
    result = shrink(model, tmp_path / "small.pb", options)
    assert error(run_tensorflow(model, X, "a/conv"), followed(result, "a/conv")) < 0.03


def test_consts_in_the_users_text_graph_are_left_out_of_a_new_one(saved, tmp_path):
    model = saved(lambda: tf.nn.conv2d(image(), const("w", 3, 3, 16, 32), 1, "SAME"))
    (config := tmp_path / "own.pbtxt").write_text(str(load(model)))
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(config=config))
    assert result.text_graph != str(config)
    assert error(run_tensorflow(model, X), followed(result)) < 1e-3


def test_widening_8_bits_gives_a_model_for_the_original_text_graph(saved, tmp_path):
    model = saved(two_layers)
    config = tmp_path / "own.pbtxt"
    config.write_bytes(tmp_path.joinpath(shrink(model, tmp_path / "a.pb").text_graph).read_bytes())
    shrink(model, small := tmp_path / "small.pb", ShrinkOptions(dtype="uint8", config=config))
    result = shrink(small, tmp_path / "wide.pb", ShrinkOptions(dtype="float32", config=config))
    assert error(run_tensorflow(model, X), followed(result)) < 0.02


def floats(name, *values):
    listed = " ".join(f"float_val: {value}" for value in values)
    shape = f"tensor_shape {{ dim {{ size: {len(values)} }} }}"
    return f'attr {{ key: "{name}" value {{ tensor {{ dtype: DT_FLOAT {shape} {listed} }} }} }}'


def detector():
    def heads():
        x = image()
        for name, channels in ("boxes", 8), ("scores", 4):
            tf.sigmoid(tf.reshape(conv(x, name, channels), [1, -1]), f"{name}/flat")
        return x

    graph_def = v1.graph_util.extract_sub_graph(build(heads), ["boxes/flat", "scores/flat"])
    priors = "".join(
        f"""node {{ name: "{name}" op: "PriorBox" input: "boxes/conv" input: "x"
        {floats("width", size)} {floats("height", size)} {floats("variance", 0.1, 0.1, 0.2, 0.2)}
        attr {{ key: "flip" value {{ b: false }} }}
        attr {{ key: "clip" value {{ b: false }} }} }}"""
        for name, size in (("near", 2), ("far", 5))
    )
    ending = """
    node { name: "axis" op: "Const" attr { key: "dtype" value { type: DT_INT32 } }
      attr { key: "value" value { tensor { dtype: DT_INT32 tensor_shape {} int_val: -1 } } } }
    node { name: "priors" op: "ConcatV2" input: "near" input: "far" input: "axis" }
    node { name: "found" op: "DetectionOutput"
      input: "boxes/flat" input: "scores/flat" input: "priors"
      attr { key: "num_classes" value { i: 2 } } attr { key: "share_location" value { b: true } }
      attr { key: "background_label_id" value { i: 0 } } attr { key: "keep_top_k" value { i: 3 } }
      attr { key: "nms_threshold" value { f: 0.5 } } attr { key: "top_k" value { i: 3 } }
      attr { key: "code_type" value { s: "CENTER_SIZE" } } }"""
    return text_format.Merge(priors + ending, graph_def)


def test_a_detector_with_opencvs_own_layers_runs_in_each_release(tmp_path):
    model = save(detector(), tmp_path / "model.pb")
    result = shrink(model, tmp_path / "small.pb")
    assert not_failing(result) == ("4.10", "4.14", "5.0")
    assert error(run_opencv(model, X), followed(result)) < 1e-2
    pythons = [PYTHONS[release] for release in WITH_IMPORTER if release in PYTHONS]
    options = ShrinkOptions(verify=True, runtimes="opencv", opencv_python=pythons, outputs="found")
    checks = shrink(model, tmp_path / "small.pb", options).verification.runtimes
    assert [check.status for check in checks] == ["passed"] * len(pythons)


def training_flag():
    y, flag = conv(image(), "a", 32), placeholder(name="training", dtype=tf.bool)
    return tf.cond(flag, lambda: tf.nn.dropout(y, 0.5), lambda: tf.identity(y))


def old_training_flag():
    with control_flow_v1():
        return training_flag()


def keep_prob():
    y, keep = conv(image(), "a", 32), placeholder(name="keep")
    return conv(y / keep * tf.floor(keep + tf.random.uniform(tf.shape(y))), "b", 32)


@pytest.mark.parametrize("suffix", [".pb", ".onnx"])
@pytest.mark.parametrize(
    ("function", "feed"),
    [
        (training_flag, {"training": False}),
        (old_training_flag, {"training": False}),
        (keep_prob, {"keep": 1}),
    ],
)
def test_set_input_is_suggested_and_cures_it(cli, saved, tmp_path, function, feed, suffix):
    model = saved(function)
    words = ["--input", model, "--output", tmp_path / f"small{suffix}"]
    first = cli(*words)
    assert "was right in" not in first.out
    remedy = shlex.split(re.search("--set-input .*", first.out)[0])
    result = SimpleNamespace(**cli(*words, *remedy, "--verify", "--json").json)
    assert "4.14" in result.opencv_releases
    assert error(run_tensorflow(model, X, **feed), followed(result)) < 1e-3


@pytest.mark.parametrize(
    ("values", "message"),
    [({"trainig": 0}, "Did you mean"), ({"x": 0}, "one number"), ({"training": 2}, "is bool")],
)
def test_a_value_that_does_not_fit_is_refused(saved, tmp_path, values, message):
    with pytest.raises(UsageError, match=message):
        shrink(saved(training_flag), tmp_path / "small.pb", ShrinkOptions(set_inputs=values))


def test_a_fault_that_is_no_rounding_names_its_layer_and_no_weight(saved, tmp_path):
    model = saved(two_layers)
    shrink(model, small := tmp_path / "small.pb", ShrinkOptions(standalone=True))
    nodes_of(graph_def := load(small))["Relu"].op = "Abs"
    result = verify(model, save(graph_def, small))
    assert not result.passed and result.blame == () and result.first_wrong_layer == "Relu"


def test_nothing_is_compared_with_an_original_that_gives_nan(saved, tmp_path):
    model = saved(lambda: tf.nn.relu6(tf.math.log(conv(image(), "a", 32))) + 1)
    with pytest.raises(RunError, match="NaN or infinite"):
        shrink(model, tmp_path / "small.pb", ShrinkOptions(verify=True, tolerance=0.1))

"""Models as people really save them, against the loaders of TensorFlow and Keras."""

import os
import subprocess
import sys

import keras
import onnxruntime
import pytest
import tensorflow as tf
import tf_keras

from graphhalf import (
    CheckFailed,
    InputError,
    MissingExtraError,
    ShrinkOptions,
    inspect,
    shrink,
    verify,
)
from graphhalf.graphdef.freezing import from_session
from graphhalf.support import optional
from tests.graphs import control_flow_v1, error, noise, placeholder, run_opencv, run_tensorflow, v1

X, IMAGES = noise(2, 40), noise(2, 8, 8, 4)
RAW, AVERAGED = noise(40, 48, seed=1), noise(40, 48, seed=2)


@pytest.fixture
def swapped_at_load(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x, kernel, average = placeholder(None, 40), v1.Variable(RAW), v1.Variable(AVERAGED)
        session.run(v1.global_variables_initializer())
        builder, describe = (
            v1.saved_model.Builder(str(tmp_path / "saved")),
            v1.saved_model.predict_signature_def,
        )
        on_gpu, plain = (
            {"serving_default": describe({"x": x}, {"y": s * x @ kernel})} for s in (2, 1)
        )
        builder.add_meta_graph_and_variables(session, ["serve", "gpu"], on_gpu)
        builder.add_meta_graph(["serve"], plain, main_op=tf.group(kernel.assign(average)))
        builder.save()
    return tmp_path / "saved"


def test_the_serving_graph_is_taken_and_its_init_op_is_run(swapped_at_load, tmp_path):
    shrink(swapped_at_load, small := tmp_path / "small.pb", ShrinkOptions(verify=True))
    assert error(X @ AVERAGED, run_tensorflow(small, X)) < 1e-3


def test_the_check_does_not_share_our_loader(swapped_at_load, tmp_path, monkeypatch):
    monkeypatch.setattr(from_session, "_initializing", lambda *_: [])
    with pytest.raises(CheckFailed, match="changed what it computes"):
        shrink(swapped_at_load, small := tmp_path / "small.pb")
    shrink(swapped_at_load, small, ShrinkOptions(no_verify=True))
    assert not verify(swapped_at_load, small).passed


def test_a_saved_model_without_its_folder(swapped_at_load, tmp_path):
    with pytest.raises(InputError, match="no `variables` folder"):
        inspect((swapped_at_load / "saved_model.pb").rename(tmp_path / "saved_model.pb"))


@pytest.mark.parametrize("has_default", [True, False])
def test_an_assignment_in_the_training_branch_is_dropped(tmp_path, has_default):
    with control_flow_v1(), tf.Graph().as_default(), v1.Session() as session:
        y, mean = placeholder(None, 40) @ RAW, v1.Variable(RAW[0], use_resource=False)
        flag = (
            v1.placeholder_with_default(False, [], "training")
            if has_default
            else placeholder(name="training", dtype=tf.bool)
        )

        def train():
            with tf.control_dependencies([mean.assign(y[0])]):
                return tf.identity(y)

        tf.identity(v1.cond(flag, train, lambda: y - mean), "y")
        session.run(mean.initializer)
        v1.train.Saver().save(session, str(tmp_path / "run" / "model"))
    options = ShrinkOptions(
        outputs="y", verify=True, set_inputs={} if has_default else {"training": 0}
    )
    shrink(tmp_path / "run", small := tmp_path / "small.pb", options)
    assert error(X @ RAW - RAW[0], run_tensorflow(small, X)) < 1e-3


def exported(folder, module, call):
    function = tf.function(
        lambda x: {"y": call(x)}, input_signature=[tf.TensorSpec([2, 40], name="x")]
    )
    tf.saved_model.save(module, folder, function)
    return folder


@pytest.mark.parametrize(
    "change", [lambda v, x: v[:1].assign(x[:1]), lambda v, x: v.scatter_nd_add([[0]], x[:1])]
)
def test_any_assignment_is_state(tmp_path, change):
    module = tf.train.Checkpoint(last=tf.Variable(X))
    with pytest.raises(InputError, match="keeps state"):
        inspect(exported(tmp_path, module, lambda x: (change(module.last, x), x + module.last)[1]))


def run_onnx(path, x):
    session = onnxruntime.InferenceSession(path)
    return session.run(None, {session.get_inputs()[0].name: x})[0]


def same_with_any_hash_seed(source, output):
    files = set()
    for seed in "123":
        words = [sys.executable, "-m", "graphhalf", "--input", source, "--output", output]
        subprocess.run(words, env={**os.environ, "PYTHONHASHSEED": seed}, check=True)
        files.add(output.read_bytes())
    return len(files) == 1


def test_a_recurrent_saved_model_of_keras_2_gives_the_same_onnx_each_time(tmp_path):
    layers = tf_keras.layers
    both_ways = layers.Bidirectional(layers.GRU(8, return_sequences=True))
    model = tf_keras.Sequential([layers.Input((8, 4)), both_ways, layers.LSTM(8)])
    model.save(tmp_path / "saved")
    assert same_with_any_hash_seed(tmp_path / "saved", tmp_path / "o.onnx")
    assert error(model(IMAGES[0]), run_onnx(tmp_path / "o.onnx", IMAGES[0])) < 2e-3


def test_two_loops_keep_their_own_constants_and_give_the_same_bytes_each_time(tmp_path):
    module = tf.train.Checkpoint(
        kernels=[tf.Variable(each[:, :40] / 6) for each in (RAW, AVERAGED)]
    )

    def loops(x):
        for kernel, gain in zip(module.kernels, (0.5, 2.0), strict=True):

            def step(i, x, kernel=kernel, gain=gain):
                return i + 1, tf.tanh(x @ kernel) * gain

            x = tf.function(
                lambda x, step=step: tf.while_loop(lambda i, x: i < 3, step, [0, x])[1]
            )(x)
        return x

    assert same_with_any_hash_seed(exported(tmp_path / "saved", module, loops), tmp_path / "o.onnx")
    assert error(loops(X), run_onnx(tmp_path / "o.onnx", X)) < 2e-3


@pytest.fixture
def from_keras_2(tmp_path):
    layers = tf_keras.layers
    model = tf_keras.Sequential(
        [
            layers.Input(IMAGES.shape[1:], name="x"),
            layers.DepthwiseConv2D(3, activation="hard_sigmoid"),
            layers.Conv2D(32, 3),
        ]
    )
    model.save(tmp_path / "model.h5")
    return model, tmp_path / "model.h5"


def test_a_file_from_keras_2(from_keras_2, tmp_path):
    result = shrink(from_keras_2[1], tmp_path / "small.pb", ShrinkOptions(verify=True))
    assert (
        error(from_keras_2[0](IMAGES), run_opencv(result.output, IMAGES, result.text_graph)) < 1e-3
    )


def test_without_tf_keras_it_gives_the_install_command(from_keras_2, monkeypatch):
    monkeypatch.setattr(optional, "is_installed", lambda package: package != "tf_keras")
    with pytest.raises(MissingExtraError, match=r'pip install ".\[tf-keras\]"'):
        inspect(from_keras_2[1])


@pytest.mark.parametrize(
    ("library", "name"), [(keras, "a.h5"), (keras, "a.keras"), (tf_keras, "a.h5")]
)
def test_a_lambda_is_refused_before_any_keras_sees_it(tmp_path, monkeypatch, library, name):
    halve = library.layers.Lambda(lambda x: x / 2, output_shape=(40,))
    library.Sequential([library.Input((40,)), library.Sequential([halve])]).save(tmp_path / name)
    monkeypatch.delattr(library.models, "load_model")
    with pytest.raises(InputError, match="has a Lambda layer"):
        inspect(tmp_path / name)


@pytest.mark.parametrize("policy", ["mixed_float16", "mixed_bfloat16"])
def test_mixed_precision_computes_in_float32_for_opencv(tmp_path, policy):
    stack = [keras.layers.Conv2D(32, 3, dtype=policy), keras.layers.Rescaling(0.3, dtype=policy)]
    model = keras.Sequential([keras.Input(IMAGES.shape[1:]), *stack])
    model.save(source := tmp_path / "model.keras")
    result = shrink(source, tmp_path / "small.pb", ShrinkOptions(verify=True))
    assert result.bytes_after < 0.65 * result.bytes_before and "4.14" in result.opencv_releases
    got = run_opencv(result.output, IMAGES, result.text_graph)
    assert error(tf.cast(model(IMAGES), tf.float32), got) < 0.01


def test_a_grouped_convolution_runs_without_onednn(tmp_path):
    grouped = keras.layers.Conv2D(64, 3, groups=2, activation="relu", bias_initializer="ones")
    keras.Sequential([keras.Input(IMAGES.shape[1:]), grouped, keras.layers.Conv2D(8, 1)]).save(
        tmp_path / "a.keras"
    )
    words = [
        "--input",
        tmp_path / "a.keras",
        "--dry-run",
        "--verify",
        "--runtime",
        "tensorflow,opencv",
    ]
    environment = {**os.environ, "TF_ENABLE_ONEDNN_OPTS": "0"}
    assert not subprocess.run(
        [sys.executable, "-m", "graphhalf", *words], env=environment
    ).returncode

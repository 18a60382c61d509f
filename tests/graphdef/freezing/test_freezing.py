"""SavedModels, Keras files and checkpoints, in both runtimes and both output formats."""

import keras
import numpy as np
import onnx
import pytest
import tensorflow as tf
import tf_keras
from keras import layers

import graphhalf
from graphhalf import InputError, ShrinkOptions, UsageError, shrink
from tests.graphs import error, load, noise, run_onnx_in, run_opencv, run_tensorflow, v1

X = np.abs(noise(4, 16, 16, 3))


def classifier():
    """The blocks that MobileNet, ResNet and EfficientNet are made of."""
    keras.utils.set_random_seed(0)
    photo = keras.Input((16, 16, 3), name="photo")
    x = layers.ZeroPadding2D(((0, 1), (0, 1)))(layers.Rescaling(2.0, -1.0)(photo))
    x = layers.Conv2D(64, 3, strides=2, bias_initializer="normal")(x)
    skip = x = layers.ReLU(6)(layers.BatchNormalization(momentum=0)(x))
    x = layers.DepthwiseConv2D(5, padding="same", use_bias=False)(x)
    x = layers.Activation("swish")(layers.BatchNormalization(momentum=0)(x))
    gate = layers.Reshape((1, 1, 64))(layers.GlobalAveragePooling2D()(x))
    x = layers.Conv2D(64, 1)(x * layers.Conv2D(64, 1, activation="sigmoid")(gate))
    x = layers.Dropout(0.2)(layers.Flatten()(layers.add([x, skip])))
    model = keras.Model(photo, layers.Dense(10, activation="softmax", name="classes")(x))
    model(X, training=True)  # calibrates the batch norms
    return model


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("modèles [1]"), classifier()
    plain = tmp_path_factory.mktemp("plain")
    model.export(plain / "exported", verbose=False)
    (plain / "exported").rename(folder / "exported")
    model.save(folder / "model.keras")
    np.save(folder / "x.npy", X)
    return folder, np.asarray(model(X))


SOURCES = {"model.keras": "classes", "exported": "output_0", "exported/saved_model.pb": "output_0"}


@pytest.mark.parametrize(
    ("dtype", "size", "limit"), [("float16", 0.54, 2e-3), ("uint8", 0.31, 0.03)]
)
@pytest.mark.parametrize("source", SOURCES)
def test_a_keras_3_model_matches_keras_as_a_pb(saved, tmp_path, source, dtype, size, limit):
    folder, expected = saved
    result = shrink(folder / source, tmp_path / "small.pb", ShrinkOptions(dtype=dtype))
    assert result.bytes_after < size * result.bytes_before
    assert (
        error(expected, run_tensorflow(load(result.output), None, SOURCES[source], photo=X)) < limit
    )
    got = run_opencv(result.output, X[:1], result.text_graph, SOURCES[source])
    assert error(expected[:1], got) < limit


@pytest.mark.parametrize("source", ["model.keras", "exported"])
def test_a_keras_3_model_matches_keras_in_opencv_5_1(saved, tmp_path, source, opencv51):
    folder, expected = saved
    options = ShrinkOptions(verify=True, samples=folder / "x.npy", opencv_python=opencv51)
    result = shrink(folder / source, tmp_path / "small.onnx", options)
    assert [check.status for check in result.verification.runtimes] == ["passed", "passed"]
    graph = onnx.load(result.output).graph
    assert [value.name for value in (*graph.input, *graph.output)] == ["photo", SOURCES[source]]
    assert error(expected, run_onnx_in(opencv51, result.output, X)) < 2e-3


def test_float32_only_freezes_and_the_result_loads_alone(saved, tmp_path):
    folder, expected = saved
    options = ShrinkOptions(dtype="float32", input_shapes={"photo": (1, 16, 16, 3)})
    result = shrink(folder / "model.keras", tmp_path / "frozen.pb", options)
    assert result.text_graph is None and not result.warnings
    assert error(expected[:1], run_opencv(result.output, X[:1])) < 1e-5
    assert graphhalf.inspect(result.output).inputs[0].shape == (1, 16, 16, 3)


@pytest.mark.parametrize("suffix", [".pb", ".onnx"])
def test_a_recurrent_model_with_named_ends_from_h5(tmp_path, suffix):
    words, extra = keras.Input((5,), dtype="int32", name="words"), keras.Input((8,), name="extra")
    state = layers.LSTM(32)(layers.Embedding(50, 16)(words))
    both = layers.concatenate([state, extra])
    model = keras.Model([words, extra], [layers.Dense(4, name=name)(both) for name in "ba"])
    model.save(tmp_path / "model.h5")
    for seed in range(2):
        ids = np.random.default_rng(seed).integers(0, 50, (1, 5))
        np.savez(tmp_path / f"{seed}.npz", words=ids, extra=noise(1, 8, seed=seed))
    options = ShrinkOptions(verify=True, samples=tmp_path)
    result = shrink(tmp_path / "model.h5", tmp_path / f"small{suffix}", options)
    check = next(check for check in result.verification.runtimes if check.status == "passed")
    assert [output.name for output in check.outputs] == ["b", "a"]
    assert sum(w.bytes_before for w in result.weights if w.storage == "float16") > 27_000


@pytest.mark.parametrize("source", ["model.keras", "exported"])
def test_weights_have_the_names_that_keras_gave_them(saved, source):
    names = [weight.name for weight in graphhalf.inspect(saved[0] / source).weights]
    assert "classes/kernel" in names and not any("PartitionedCall" in name for name in names)


def grouped_gelu():
    photo = keras.Input((16, 16, 3))
    x = layers.Conv2D(32, 3, groups=4)(layers.Conv2D(32, 3, activation="gelu")(photo))
    return keras.Model(photo, 1 - x)


@pytest.mark.parametrize("source", ["model.keras", "exported"])
@pytest.mark.parametrize("suffix", [".pb", ".onnx"])
def test_groups_gelu_and_a_reversed_subtraction_run_in_opencv(tmp_path, source, suffix, opencv51):
    model, small = grouped_gelu(), tmp_path / f"small{suffix}"
    model.save(tmp_path / "model.keras")
    model.export(tmp_path / "exported", verbose=False)
    result = shrink(tmp_path / source, small)
    if suffix == ".pb":
        assert error(model(X), run_opencv(small, X, result.text_graph)) < 1e-3
    else:
        assert error(model(X), run_onnx_in(opencv51, small, X)) < 1e-3


def test_verify_fails_a_result_that_opencv_cannot_load_if_it_loads_the_frozen_model(
    saved, tmp_path
):
    source, small = saved[0] / "model.keras", tmp_path / "small.pb"
    shrink(source, small)
    text = small.with_suffix(".pbtxt")
    text.write_text(text.read_text().replace('input: "classes/kernel"', 'input: "lost"'))
    checks = graphhalf.verify(source, small).runtimes
    assert [check.status for check in checks] == ["passed", "failed"]


def test_a_keras_2_saved_model_with_its_optimizer(tmp_path):
    stack = [
        tf_keras.layers.Conv2D(8, 3, input_shape=X.shape[1:]),
        tf_keras.layers.BatchNormalization(),
    ]
    model = tf_keras.Sequential([*stack, tf_keras.layers.Flatten(), tf_keras.layers.Dense(4)])
    model.compile("adam", "mse")
    model.fit(X, noise(4, 4), verbose=0)
    model.save(tmp_path / "model")
    result = shrink(tmp_path / "model", tmp_path / "small.pb")
    assert error(model(X), run_opencv(result.output, X, result.text_graph)) < 2e-3


@pytest.fixture
def tensorflow_1(tmp_path):
    with tf.Graph().as_default(), v1.Session() as session:
        x = v1.placeholder(tf.float32, [None, 32], name="Placeholder")
        y = tf.matmul(x, v1.Variable(noise(32, 32), use_resource=False), name="logits")
        v1.train.AdamOptimizer().minimize(tf.reduce_sum(y))
        session.run(v1.global_variables_initializer())
        v1.train.Saver().save(session, str(tmp_path / "run" / "model.ckpt"), global_step=7)
        builder = v1.saved_model.Builder(str(tmp_path / "saved"))
        signatures = {
            "same": v1.saved_model.predict_signature_def({"features": x}, {"logits": y}),
            "negated": v1.saved_model.predict_signature_def({"features": x}, {"logits": -y}),
        }
        builder.add_meta_graph_and_variables(session, ["serve"], signatures)
        builder.save()
    return tmp_path


def test_a_signature_is_chosen_and_its_names_are_kept(tensorflow_1):
    with pytest.raises(UsageError, match="--signature: negated, same"):
        shrink(tensorflow_1 / "saved", tensorflow_1 / "small.pb")
    options = ShrinkOptions(signature="negated", verify=True)
    result = shrink(tensorflow_1 / "saved", tensorflow_1 / "small.pb", options)
    x = noise(2, 32)
    got = run_tensorflow(load(result.output), None, "logits", features=x)
    assert error(-x @ noise(32, 32), got) < 1e-3


@pytest.mark.parametrize("path", ["run", "run/model.ckpt-7", "run/model.ckpt-7.meta"])
def test_a_checkpoint_is_frozen_with_its_meta_graph(tensorflow_1, path):
    source, small, x = tensorflow_1 / path, tensorflow_1 / "small.pb", noise(2, 32)
    with pytest.raises(UsageError, match="--outputs"):
        shrink(source, small)
    shrink(source, small, ShrinkOptions(outputs="logits", verify=True))
    assert error(x @ noise(32, 32), run_tensorflow(small, None, "logits", Placeholder=x)) < 1e-3


def exported(folder, body):
    module = tf.Module()
    module.total = tf.Variable(0.0)
    module.table = tf.lookup.StaticHashTable(tf.lookup.KeyValueTensorInitializer([1], [2.0]), 0.0)
    function = tf.function(lambda x: body(module, x), input_signature=[tf.TensorSpec([])])
    tf.saved_model.save(module, str(folder), signatures=function)
    return folder


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (lambda module, x: module.total.assign_add(x), "keeps state"),
        (lambda module, x: module.table.lookup(tf.cast(x, tf.int32)), "lookup table"),
        (lambda module, x: tf.math.lgamma(x), "custom op Custom"),
    ],
)
def test_what_cannot_be_frozen_is_refused_with_the_reason(cli, tmp_path, body, reason):
    file = exported(tmp_path / "model", body) / "saved_model.pb"
    file.write_bytes(file.read_bytes().replace(b"Lgamma", b"Custom"))
    outcome = cli("--input", file.parent, "--output", tmp_path / "small.pb")
    assert outcome.code == 2 and reason in outcome.err


def test_state_that_the_signature_does_not_touch_is_no_obstacle(tmp_path):
    folder = exported(tmp_path / "model", lambda module, x: x + module.total + 1)
    result = shrink(folder, tmp_path / "frozen.pb", ShrinkOptions(dtype="float32"))
    assert run_tensorflow(load(result.output), 2.0, "output_0") == 3


@pytest.mark.parametrize("name", ["model.keras", "model.h5"])
def test_keras_safe_mode_stays_on(tmp_path, name):
    keras.Sequential([keras.Input((2,)), layers.Lambda(lambda x: x * 2)]).save(tmp_path / name)
    with pytest.raises(InputError, match=r"safe mode.*SavedModel"):
        shrink(tmp_path / name, tmp_path / "small.pb")

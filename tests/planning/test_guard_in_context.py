"""The range guard follows a weight through the model, as a frozen graph and as ONNX."""

import json

import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, shrink
from graphhalf.precision.guard import in_chunks, value_range
from graphhalf.precision.slices import slice_norms
from tests.graphs import build, const, error, noise, placeholder, run_tensorflow, save, v1

X, KERNEL = noise(16, 64, seed=1), noise(64, 64) / 8
UNITS = np.where(np.arange(64) % 9, 1, 3e6).astype("f4")
POSITIONS = np.arange(1024, dtype="f4").reshape(-1, 1) * 4
TIME = np.arange(256)
TONES = np.sin(np.outer([0.3, 0.71, 1.9], TIME)).astype("f4")
FOURIER = np.exp(-2j * np.pi * np.outer(TIME, TIME[:64]) / 128) * np.hanning(256)[:, None] ** 2
PLACES = (np.float32([48.85, 2.35]) + noise(500, 2) / 100) * (np.arange(500) > 0)[:, None]
ROWS = np.arange(1, 65, dtype="i4")


def w(values):
    return const("w", values=np.asarray(values, "f4"))


def other(*shape):
    return const("other", values=noise(*shape, seed=2) / 8)


def image(x):
    return tf.reshape(x, [1, 4, 4, 64])


def conv(x, kernel):
    return tf.nn.conv2d(image(x), w(kernel[None, None]), 1, "SAME")


def normalized(y, scale, variance, epsilon):
    zeros = np.zeros(64, "f4")
    return v1.nn.fused_batch_norm(y, scale, zeros, zeros, variance, epsilon, is_training=False)[0]


def power(x):
    return tf.square(x @ w(FOURIER.real)) + tf.square(
        x @ const("i", values=FOURIER.imag.astype("f4"))
    )


def called(function):
    return lambda *values: tf.function(function)(*values)


HARMFUL = {
    "large features": (X * UNITS, lambda x: x @ w(KERNEL / UNITS[:, None])),
    "large features, transposed": (
        X * UNITS,
        lambda x: tf.matmul(tf.nn.relu(x - 1), w(KERNEL / UNITS), transpose_b=True),
    ),
    "large image channels": (X * UNITS, lambda x: conv(x, KERNEL / UNITS[:, None])),
    "a factor before": (X, lambda x: (tf.tanh(x) * UNITS) @ w(KERNEL / UNITS[:, None])),
    "a factor after": (X, lambda x: tf.nn.relu(conv(x, KERNEL / UNITS)) * UNITS),
    "a divisor after": (X, lambda x: tf.tanh(x) @ w(KERNEL / UNITS) / (1 / UNITS)),
    "a factor in a function": (X, lambda x: called(lambda y: y * UNITS)(x @ w(KERNEL / UNITS))),
    "a layer after": (
        X,
        lambda x: tf.nn.relu(x @ w(KERNEL / UNITS)) @ const("next", values=KERNEL * UNITS[:, None]),
    ),
    "a batch norm after": (
        X,
        lambda x: normalized(conv(x, KERNEL / UNITS), UNITS / 30, np.full(64, 1e-4, "f4"), 1e-3),
    ),
    "a spectrum": (TONES, lambda x: tf.math.log(power(x) + 1e-10)),
    "a mel spectrum": (
        TONES,
        lambda x: tf.math.log(power(x) @ const("mel", values=np.eye(64, dtype="f4") / 3) + 1e-10),
    ),
    "positions": (POSITIONS, lambda x: tf.cos(x @ w(1e4 ** -(np.arange(256)[None] / 256)))),
    "Fourier features": (X, lambda x: tf.sin(300 * (tf.tanh(x) @ w(KERNEL)))),
    "coordinates": (ROWS, lambda x: tf.gather(w(PLACES), x) - PLACES[70]),
    "a column of coordinates": (
        ROWS,
        lambda x: (tf.gather(w(np.c_[PLACES, noise(500, 30)]), x) - 48.85)[:, 0],
    ),
}
HARMLESS = {
    "dead channels": (X, lambda x: conv(x, KERNEL / UNITS)),
    "dead channels before a batch norm": (
        X,
        lambda x: normalized(conv(x, KERNEL / UNITS), UNITS**0, UNITS**-2, 1e-3),
    ),
    "dead rows of an inner layer": (
        X,
        lambda x: tf.nn.relu(x @ other(64, 64)) @ w(KERNEL / UNITS[:, None]),
    ),
    "unused features": (X, lambda x: x @ w(KERNEL / UNITS[:, None] ** 5)),
    "log probabilities": (X, lambda x: tf.math.log(tf.nn.softmax(x @ w(KERNEL)))),
    "softplus": (X, lambda x: tf.math.log(1 + tf.exp(x @ w(KERNEL)))),
    "a gentle logarithm": (X, lambda x: tf.math.log(1 + tf.abs(x @ w(KERNEL)))),
    "a mel filter bank": (X, lambda x: tf.math.log(tf.square(x) @ w(abs(KERNEL) + 0.01) + 1e-6)),
    "a layer before the angles": (X, lambda x: tf.sin(tf.nn.relu(x @ w(KERNEL)) @ other(64, 64))),
    "small angles": (X, lambda x: tf.sin(tf.tanh(x) @ w(KERNEL))),
    "the snake activation": (X, lambda x: (y := conv(x, KERNEL)) + tf.square(tf.sin(2 * y)) / 2),
    "an embedding": (ROWS, lambda x: tf.gather(w(noise(500, 32)), x) - 0.5),
    "sinusoidal positions": (
        ROWS,
        lambda x: tf.gather(w(np.cos(np.outer(TIME, 1e4 ** -(np.arange(64) / 64)))), x),
    ),
}


def saved(tmp_path, x, function):
    graph_def = build(lambda: function(placeholder(*x.shape, dtype=x.dtype)))
    return save(graph_def, tmp_path / "model.pb")


def shrunk(model, x, name, **options):
    """The result for the weight `w`, and the error of the whole model."""
    result = shrink(model, small := model.with_name(name), ShrinkOptions(**options))
    if name.endswith(".pb"):
        got = run_tensorflow(small, x)
    else:
        (got,) = onnxruntime.InferenceSession(small).run(None, {"x": x})
    # A kernel that takes in a batch norm can get a new name.
    weight = max(result.weights, key=lambda each: (each.name == "w", each.bytes_before))
    return weight, error(run_tensorflow(model, x), got)


@pytest.mark.parametrize("case", HARMFUL)
def test_a_weight_that_float16_would_spoil_stays_float32(tmp_path, case):
    x, function = HARMFUL[case]
    model = saved(tmp_path, x, function)
    for name, dtype in ("a.pb", "float16"), ("b.pb", "uint8"), ("c.onnx", "float16"):
        weight, loss = shrunk(model, x, name, dtype=dtype)
        assert loss < (0.03 if dtype == "uint8" else 3e-3), (name, weight.detail)
        if name == "a.pb":
            assert weight.storage == "float32" and weight.reason in ("underflow", "inexact")


@pytest.mark.parametrize("case", HARMLESS)
def test_an_ordinary_weight_does_not_pay_for_that(tmp_path, case):
    x, function = HARMLESS[case]
    model = saved(tmp_path, x, function)
    for name in ("a.pb", "b.onnx"):
        weight, loss = shrunk(model, x, name, no_verify=True)  # a check would protect any output
        assert weight.storage == "float16" and loss < 3e-3, (name, weight.detail)


def test_8_bits_do_not_lose_the_rows_of_large_features(tmp_path):
    units = np.where(np.arange(64) % 9, 1, 1000).astype("f4")
    model = saved(tmp_path, X, lambda x: x @ w(KERNEL / units[:, None]))
    weight, loss = shrunk(model, X * units, "small.pb", dtype="uint8")
    assert weight.storage == "float16" and loss < 3e-3


def test_a_stored_plan_is_followed_with_a_warning(tmp_path):
    x, function = HARMFUL["a factor after"]
    model, plan = saved(tmp_path, x, function), tmp_path / "plan.json"
    shrink(model, tmp_path / "small.pb", ShrinkOptions(save_plan=plan))
    document = json.loads(plan.read_text())
    entry = next(each for each in document["weights"] if each["name"] == "w")
    entry.update(storage="float16", reason="selected", detail="selected")
    plan.write_text(json.dumps(document))
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(plan=plan))
    assert "stores w as float16, but some of its channels underflow" in result.warnings[0]
    assert shrunk(model, x, "small.pb", plan=plan)[0].storage == "float16"


@pytest.mark.parametrize(
    "shape", [(700, 300), (3, 3, 70, 333), (333, 70, 3, 3), (5, 40_000), (9, 7)]
)
def test_the_quick_look_misses_no_faint_slice(shape):
    rng = np.random.default_rng(0)
    for axis, size in enumerate(shape):
        values = rng.uniform(1, 2, shape).astype("f4")
        chunks = in_chunks(values, 2**15)
        assert value_range(chunks, shape).faintest_peak >= (shape[-1] < 2**15)
        np.moveaxis(values, axis, 0)[index := rng.integers(size)] = 1e-9
        assert value_range(chunks, shape).faintest_peak < 2e-9
        assert slice_norms(chunks(), shape, [axis]).argmin() == index

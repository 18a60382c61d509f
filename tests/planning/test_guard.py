"""The range guard knows a weight's use, and what a plan or --keep says is what is written."""

import numpy as np
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, UsageError, load_tensor, shrink
from tests.graphs import (
    batch_norm,
    build,
    const,
    conv,
    error,
    noise,
    placeholder,
    run_tensorflow,
    save,
    weight,
)

X = noise(4, 512)
TINY = np.where(np.arange(512) % 4, 1, 1e-8).astype("f4")
ROWS = np.arange(4, dtype="i4")


def narrowed(tmp_path, function, x=X, **options):
    """The result, and its error in TensorFlow."""
    model = save(build(function), tmp_path / "model.pb")
    result = shrink(model, small := tmp_path / "small.pb", ShrinkOptions(ops="all", **options))
    return result, error(run_tensorflow(model, x), run_tensorflow(small, x))


def data():
    return placeholder(None, 512)


def looked_up(values):
    return tf.gather(weight("w", values=values), placeholder(None, dtype=tf.int32))


@pytest.mark.parametrize(
    "use",
    [
        lambda w: data() * tf.math.rsqrt(w + 1e-12),
        lambda w: data() / w,
        lambda w: data() + tf.math.log(tf.reshape(w, [1, -1])),
    ],
)
def test_small_values_that_matter_are_judged_one_by_one(tmp_path, use):
    result, loss = narrowed(tmp_path, lambda: use(weight("w", values=TINY)))
    assert loss == 0 and result.weights[0].reason == "underflow"


def test_an_epsilon_makes_small_values_harmless(tmp_path):
    result, loss = narrowed(tmp_path, lambda: data() / tf.sqrt(weight("w", values=TINY) + 1e-3))
    assert loss < 1e-3 and result.weights[0].storage == "float16"


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8"])
@pytest.mark.parametrize(
    "function",
    [
        lambda: looked_up(np.arange(10_000, 14_096, dtype="f4").reshape(-1, 4)),
        lambda: looked_up(np.arange(4096, dtype="f4").reshape(4, -1) % 1000),
        lambda: tf.cast(tf.cast(looked_up(noise(4, 1024)) * 1e4, tf.int32), tf.float32),
        lambda: tf.cast(tf.equal(looked_up(noise(4, 1024)), noise(4, 1024)[0, 0]), tf.float32),
        lambda: 1 / looked_up(np.tile(TINY, (4, 1))),
    ],
)
def test_ids_indices_and_compared_values_stay_exact(tmp_path, function, dtype):
    assert narrowed(tmp_path, function, ROWS, dtype=dtype)[1] < (2e-3 if dtype[0] == "b" else 1e-9)


@pytest.mark.parametrize("limits", [{}, {"min": -1, "max": 1}, {"narrow_range": True}])
def test_a_trained_grid_whose_zero_is_a_tie_loses_nothing(tmp_path, limits):
    def model():
        kernel = const("w", values=noise(512, 16) * 3)
        return data() @ tf.quantization.fake_quant_with_min_max_args(kernel, **limits)

    result, loss = narrowed(tmp_path, model, dtype="uint8")
    assert loss < 1e-6 and result.weights[0].storage == "uint8"


def test_a_weight_that_is_named_like_our_scales_is_a_weight(tmp_path):
    result, _ = narrowed(tmp_path, lambda: data() @ const("a/channel_scales", 512, 8))
    assert [(w.name, w.storage) for w in result.weights] == [("a/channel_scales", "float16")]


@pytest.fixture
def normalized(tmp_path):
    graph_def = build(lambda: batch_norm(conv(placeholder(1, 4, 4, 16), "a", 64), "norm"))
    return save(graph_def, tmp_path / "model.pb")


@pytest.mark.parametrize("glob", ["*variance", "norm/mean/read"])
def test_a_kept_vector_takes_no_scales(normalized, tmp_path, glob):
    small = shrink(
        normalized, tmp_path / "small.pb", ShrinkOptions(dtype="uint8", keep=glob)
    ).output
    for name in ("norm/variance", "norm/mean"):
        assert np.array_equal(load_tensor(normalized, name), load_tensor(small, name))


@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_widening_keeps_a_weight_by_the_name_of_its_identity(normalized, tmp_path, dtype):
    shrink(normalized, small := tmp_path / "small.pb", ShrinkOptions(dtype=dtype))
    result = shrink(small, tmp_path / "wide.pb", ShrinkOptions(dtype="float32", keep="a/read"))
    assert {w.name: w.storage for w in result.weights}["a"] == dtype


@pytest.mark.parametrize(
    "options",
    [
        {"outputs": ["a/conv", "y"]},
        {"keep": "*variance", "standalone": True},
        {"outputs": "a/conv", "prune": True},
    ],
)
def test_a_plan_holds_all_that_decides_the_bytes(normalized, tmp_path, options):
    first, again, plan = tmp_path / "first.pb", tmp_path / "again.pb", tmp_path / "plan.json"
    shrink(normalized, first, ShrinkOptions(dtype="uint8", save_plan=plan, **options))
    shrink(normalized, again, ShrinkOptions(plan=plan))
    assert first.read_bytes() == again.read_bytes()


def test_a_plan_asks_for_its_config(normalized, tmp_path):
    config, plan = shrink(normalized, tmp_path / "half.pb").text_graph, tmp_path / "plan.json"
    shrink(normalized, tmp_path / "small.pb", ShrinkOptions(config=config, save_plan=plan))
    with pytest.raises(UsageError, match="--config"):
        shrink(normalized, tmp_path / "small.pb", ShrinkOptions(plan=plan))


def test_a_weight_that_tensorflow_widens_on_every_call_is_named(tmp_path):
    def model():
        return data() @ const("small", 512, 2048) @ const("large", 2048, 1281)

    result = shrink(save(build(model), tmp_path / "model.pb"), tmp_path / "small.pb")
    assert "on every call, which slows it: large." in result.notes[0]

"""Freezing keeps a model's function for extreme values, and for sizes other than the usual ones."""

import subprocess

import keras
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, shrink
from graphhalf.graphdef.freezing.grappler_folding import fold_with_grappler
from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, to_tensorflow
from graphhalf.graphdef.opencv.layouts import restate_layouts
from graphhalf.graphdef.opencv.repairs import repair_frozen_graph
from graphhalf.graphdef.shapes.folding import ConstantEvaluator
from graphhalf.graphdef.shapes.shape_inference import Shapes
from tests.graphs import build, const, conv, noise, placeholder, run_tensorflow, save, v1
from tests.releases import PYTHONS, WITH_IMPORTER, Case, not_failing, verdicts
from tests.rewriting import assert_same, ops_of, with_extremes


def before_and_after(model):
    """The graph of `model`, and that graph after all the rewrites for OpenCV."""
    graph = from_tensorflow("model", original := build(model))
    inputs = [node.name for node in original.node if node.op.startswith("Placeholder")]
    repair_frozen_graph(graph, [*inputs, "y"], is_standalone=False)
    return original, to_tensorflow(graph)


def reshaped_like(x, other):
    return tf.reshape(x, tf.shape(other))


def halved_rows(x):
    rows = tf.cast(tf.shape(x)[1], tf.float32)
    two = tf.cast(tf.constant(2), tf.float32)
    return tf.reshape(x, [-1, tf.cast(rows / two * two, tf.int32)])


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x[:, :8],
        lambda x: x[:, 2:8, 1:],
        lambda x: x[:, 3:],
        lambda x: x[:, :0],
        lambda x: x[:2],
        lambda x: tf.reduce_mean(x[:, :8], 1),
        lambda x: tf.expand_dims(x[:, :8], 1),
        lambda x: tf.squeeze(x[:1, :1]),
        lambda x: tf.squeeze(tf.reduce_sum(x, 1, keepdims=True)),
    ],
)
def test_an_open_axis_may_be_shorter_than_a_slice_or_have_a_size_of_one(function):
    graphs = before_and_after(lambda: function(placeholder(None, None, 4)))
    for batch, rows in [(3, 12), (3, 5), (1, 1), (2, 0), (0, 9)]:
        assert_same(*graphs, noise(batch, rows, 4))


@pytest.mark.parametrize(
    ("function", "batches"),
    [
        (lambda x, z: x @ const("w", 4, 4) + z, [(3, 3), (3, 1), (1, 3), (0, 1)]),
        (lambda x, z: tf.reshape(x + z, [tf.shape(x)[0], -1]), [(3, 3), (1, 3)]),
        (lambda x, z: reshaped_like(tf.tile(x, [2, 1]), z), [(2, 4)]),
        (lambda x, z: tf.reshape(x, [tf.shape(z)[0], -1]), [(4, 4), (4, 2)]),
    ],
)
def test_two_inputs_may_have_different_batch_sizes(function, batches):
    graphs = before_and_after(
        lambda: function(placeholder(None, 4), placeholder(None, 4, name="z"))
    )
    for first, second in batches:
        assert_same(*graphs, noise(first, 4), z=noise(second, 4, seed=1))


def test_an_optional_input_may_have_another_shape_than_its_default():
    def model():
        extra = v1.placeholder_with_default(tf.zeros([1, 4]), [None, 4], name="z")
        return tf.expand_dims(extra, 1) + tf.reduce_sum(placeholder(2, 4))

    assert_same(*before_and_after(model), noise(2, 4), z=noise(3, 4))


def test_sizes_that_are_one_and_two_short_of_an_open_size_differ():
    def model():
        x = placeholder(1, None, 4, 2)
        first, second = (tf.nn.max_pool2d(x, [size, 1], 1, "VALID") for size in (2, 3))
        return tf.concat([tf.identity(first, "first"), tf.identity(second, "second")], 1)

    shapes = Shapes(from_tensorflow("model", build(model)).main)
    assert shapes.of("first") != shapes.of("second")


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (halved_rows, (4, 5)),
        (lambda x: tf.nn.max_pool(x, [1, 1, 1, 2], [1, 1, 1, 2], "VALID"), (2, 3, 3, 4)),
        (lambda x: tf.gather(x, [[0, 1, 1], [2, 0, 1]], axis=1, batch_dims=1), (2, 3, 4)),
        (lambda x: tf.einsum("...a,ab->...b", x, const("w", 5, 6)), (2, 3, 4, 5)),
        (lambda x: v1.where(tf.constant([True, False]), x, -x), (2, 5)),
        (lambda x: v1.nn.fused_batch_norm(x, [1.0, 2.0], [0.0, 1.0])[1], (3, 4, 4, 2)),
        (lambda x: tf.reshape(x[:, :0], [3, 0, 2]), (3, 4)),
    ],
)
def test_a_shape_is_right_or_unknown(function, shape):
    def model():
        return tf.expand_dims(function(placeholder(*shape)), 0)

    assert_same(*before_and_after(model), noise(*shape))


def test_a_product_of_another_type_keeps_it():
    def model():
        x, kernel = tf.cast(placeholder(None, 3, 4), tf.float64), tf.ones((4, 2), tf.float64)
        return tf.raw_ops.BatchMatMulV3(x=x, y=kernel, Tout=tf.float64)

    assert_same(*before_and_after(model), noise(2, 3, 4))


def test_a_huge_constant_over_a_huge_tensor():
    assert_same(*before_and_after(lambda: 1e38 / placeholder(1, 2)), [[3e38, -2e38]])


@pytest.mark.parametrize(
    "function",
    [lambda x: x / 3e38, lambda x: x * 1e25 * 1e25, lambda x: x + 12582912.0 - 12582912.0],
)
def test_grappler_does_not_regroup_extreme_constants(function):
    original = build(lambda: function(placeholder(4)))
    folded = fold_with_grappler(from_tensorflow("model", original), ["x", "y"])
    assert_same(original, to_tensorflow(folded), [np.inf, 3e38, 1e-30, 0.4])


def test_telling_opencv_a_layout_keeps_infinities():
    def model():
        padded = tf.pad(placeholder(None, 4, 4, 2), [[0, 0], [1, 1], [1, 1], [0, 0]])
        return tf.concat([conv(padded, "w", 2), padded], 3)[..., 2:]

    graph = from_tensorflow("model", original := build(model))
    before = ops_of(graph)
    restate_layouts(graph.main, None)
    assert ops_of(graph) != before
    assert_same(original, to_tensorflow(graph), with_extremes(4, 4, 2))


@pytest.mark.parametrize(
    "function",
    [
        lambda: tf.cast(tf.constant([np.inf, np.nan, 3e9]), tf.int32),
        lambda: tf.cast(tf.constant([-2.7, 2.7]), tf.int32),
        lambda: tf.raw_ops.Cast(x=tf.constant(1 - 1e-12, tf.float64), DstT="float", Truncate=True),
        lambda: tf.equal(tf.constant([[1]]), 1),
        lambda: tf.constant([0.0, np.inf, -1.0]) / tf.constant([0.0, np.inf, 0.0]),
    ],
)
def test_a_constant_is_folded_as_tensorflow_computes_it_or_not_at_all(function):
    wanted = run_tensorflow(graph_def := build(function), None)
    got = ConstantEvaluator(from_tensorflow("model", graph_def).main).value("y")
    np.testing.assert_array_equal(wanted if got is None else got, wanted, strict=True)


def softmax_less_another_maximum(x):
    exp = tf.exp(x - tf.reduce_max(x, 1, keepdims=True))
    return exp / tf.reduce_sum(exp, -1, keepdims=True)


def resized_in_two_ways(x):
    return v1.image.resize_bilinear(x, tf.stack([9, tf.shape(x)[2] * 2]))


@pytest.mark.parametrize("function", [softmax_less_another_maximum, resized_in_two_ways])
def test_a_text_graph_is_claimed_only_if_it_computes_the_same(tmp_path, function):
    graph_def = build(lambda: function(conv(placeholder(None, 6, None, 16), "w", 16)))
    model = save(graph_def, tmp_path / "model.pb")
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(verify=True))
    x = noise(2, 6, 5, 16) * 5
    case = Case(tmp_path / "small.pb", result.text_graph, x, run_tensorflow(graph_def, x), 0.01)
    (got,) = verdicts([case], ["4.14"])
    assert got["4.14"] == "y" or "4.14" not in result.opencv_releases


_RUN_MASKED = """
import sys, cv2, numpy as np
net = cv2.dnn.readNet(sys.argv[1], sys.argv[2])
for name, values in np.load("inputs.npz").items():
    net.setInput(values, name)
np.save("output.npy", net.forward())
"""


@pytest.mark.parametrize(("layer", "sign"), [(keras.layers.Maximum, -1), (keras.layers.Minimum, 1)])
def test_a_huge_or_infinite_mask_cancels_nothing(tmp_path, layer, sign):
    scores, mask = keras.Input((32,), name="x"), keras.Input((32,), name="mask")
    model = keras.Model([scores, mask], layer(name="y")([keras.layers.Dense(32)(scores), mask]))
    model.save(tmp_path / "masked.keras")
    result = shrink(tmp_path / "masked.keras", small := tmp_path / "small.pb")
    x, bounds = noise(2, 32), np.resize(np.float32([1e9, np.inf, 0, -np.inf]) * sign, (2, 32))
    wanted = np.array(model([x, bounds]))
    np.testing.assert_allclose(run_tensorflow(small, x, mask=bounds), wanted, atol=0.01)

    assert result.opencv_releases == ("4.14",)
    np.savez(tmp_path / "inputs.npz", x=x, mask=bounds)
    for release in WITH_IMPORTER:
        command = [PYTHONS[release], "-c", _RUN_MASKED, small, result.text_graph]
        subprocess.run(command, cwd=tmp_path, check=True)
        np.testing.assert_allclose(np.load(tmp_path / "output.npy"), wanted, atol=0.01)


def test_a_maximum_alone_points_to_the_text_graph(tmp_path):
    model = keras.Model(
        x := keras.Input((32,)), keras.layers.Maximum()([keras.layers.Dense(32)(x), x])
    )
    model.save(source := tmp_path / "model.keras")
    result = shrink(source, tmp_path / "small.pb", ShrinkOptions(standalone=True))
    assert not result.opencv_releases
    assert "Leave out --standalone" in result.opencv[0].remedy
    assert "4.14" in shrink(source, tmp_path / "other.pb").opencv_releases


def test_the_first_rows_of_a_short_image_in_each_release(tmp_path):
    graph_def = build(lambda: conv(placeholder(None, None, 4, 16), "w", 16)[:, :8])
    cases = []
    for rows in (5, 12):
        result = shrink(save(graph_def, tmp_path / "model.pb"), small := tmp_path / f"{rows}.pb")
        assert not_failing(result) == ("4.10", "4.14", "5.0")
        x = noise(2, rows, 4, 16)
        cases.append(Case(small, result.text_graph, x, run_tensorflow(graph_def, x), 0.01))
    assert verdicts(cases, WITH_IMPORTER) == [dict.fromkeys(WITH_IMPORTER, "y")] * 2

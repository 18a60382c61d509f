import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.extremes import spell_extremes
from tests.graphs import const
from tests.rewriting import spelled, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.maximum(x, 0.1 * x), (8,), "LeakyRelu"),
        (lambda x: tf.minimum(0.3, x), (8,), "ClipByValue"),
        (lambda x: tf.maximum(x, 2 * x), (8,), "AddV2 Mul Relu Sub"),
        (lambda x: tf.minimum(x, tf.sin(x)), (8,), "Relu Sin Sub"),
    ],
)
def test_each_extreme_gets_its_cheapest_spelling(function, shape, ops):
    assert spelled(function, spell_extremes, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.maximum(x, const("low", 8)), (8,)),
    ],
)
def test_a_bound_for_each_channel_is_left_alone(function, shape):
    assert stays(function, spell_extremes, *shape)

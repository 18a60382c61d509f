import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.extremes import replace_extremes
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.maximum(x, 0.1 * x), (8,), "LeakyRelu"),
        (lambda x: tf.minimum(0.3, x), (8,), "ClipByValue"),
        (lambda x: tf.maximum(x, -0.3), (8,), "ClipByValue"),
        (lambda x: tf.maximum(-2 * x, x), (8,), "LeakyRelu"),
    ],
)
def test_each_extreme_gets_its_cheapest_spelling(function, shape, ops):
    assert repaired(function, replace_extremes, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.maximum(x, const("low", 8)), (8,)),
        (lambda x: tf.maximum(x, 2 * x), (8,)),
        (lambda x: tf.maximum(x, 0 * x), (8,)),
        (lambda x: tf.maximum(x, [[[0.1]]] * x), (8,)),
        (lambda x: tf.minimum(x, tf.sin(x)), (8,)),
    ],
)
def test_what_has_no_exact_form_in_tensorflow_is_left_alone(function, shape):
    assert stays(function, replace_extremes, *shape)

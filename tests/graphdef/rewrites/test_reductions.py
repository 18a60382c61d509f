import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.reductions import replace_reductions
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.reduce_mean(x, -1, True), (5, 8), "MatMul Mul Reshape"),
        (lambda x: tf.reduce_max(x, 1), (5, 8), "Max Reshape"),
        (lambda x: tf.reduce_sum(x, [1, 2, 3]), (4, 6, 8), "Reshape Sum"),
        (lambda x: tf.reduce_mean(x, [-3, -2]), (4, 6, 8), "Mean"),
    ],
)
def test_a_reduction_is_moved_to_an_image_or_a_product(function, shape, ops):
    assert repaired(function, replace_reductions, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.reduce_mean(x, [1, 2]), (4, 6, 8)),
        (lambda x: tf.reduce_mean(x, 0), (5, 8)),
    ],
)
def test_pooling_and_the_batch_are_left_alone(function, shape):
    assert stays(function, replace_reductions, *shape)

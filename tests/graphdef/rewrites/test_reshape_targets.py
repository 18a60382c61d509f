import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.reshape_targets import fix_reshape_targets
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.reshape(x, [tf.shape(x)[0], -1]), (4, 6, 8), "Reshape"),
        (lambda x: tf.expand_dims(x, 1), (5, 8), "Reshape"),
        (lambda x: tf.reshape(tf.reshape(x, [-1, 40]), [-1, 5, 8]), (5, 8), ""),
        (lambda x: tf.transpose(x, [0, 1]), (8,), ""),
    ],
)
def test_a_target_with_one_open_size_becomes_a_constant(function, shape, ops):
    assert repaired(function, fix_reshape_targets, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.expand_dims(x, 1), (None, 8)),
        (lambda x: tf.transpose(x, [0, 2, 1]), (5, 8)),
    ],
)
def test_two_open_sizes_and_real_transposes_are_left_alone(function, shape):
    assert stays(function, fix_reshape_targets, *shape)

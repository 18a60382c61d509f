import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.upsampling import resize_instead_of_tile
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.repeat(tf.repeat(x, 2, 1), 3, 2), (4, 6, 8), "ResizeNearestNeighbor"),
    ],
)
def test_repeated_rows_and_columns_become_one_resize(function, shape, ops):
    assert repaired(function, resize_instead_of_tile, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.repeat(x, 2, 3), (4, 6, 8)),
        (lambda x: tf.repeat(x, 2, 1), (5, 8)),
        (lambda x: tf.repeat(x, 41, 1), (4, 6, 8)),
    ],
)
def test_other_repeats_are_left_alone(function, shape):
    assert stays(function, resize_instead_of_tile, *shape)

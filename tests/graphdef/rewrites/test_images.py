import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.images import reach_images_through_nchw
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.reshape(x, [-1, 2, 4, 5]), (5, 8), "Reshape Transpose"),
        (lambda x: tf.reshape(x, [-1, 8, 5, 1]), (5, 8), "ConcatV2 Reshape Slice Transpose"),
        (lambda x: tf.transpose(x, [0, 2, 1, 3]), (4, 6, 8), "Transpose"),
    ],
)
def test_an_image_is_reached_through_nchw(function, shape, ops):
    assert repaired(function, reach_images_through_nchw, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.reshape(x, [-1, 1, 1, 8]), (8,)),
        (lambda x: tf.reshape(x, [-1, 24, 8]), (4, 6, 8)),
    ],
)
def test_one_pixel_and_other_ranks_are_left_alone(function, shape):
    assert stays(function, reach_images_through_nchw, *shape)

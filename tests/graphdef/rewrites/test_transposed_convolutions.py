import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.transposed_convolutions import compute_shape_as_keras_2
from tests.graphs import const
from tests.rewriting import repaired, stays


def transposed(x, height, width, padding):
    shape = tf.stack([tf.shape(x)[0], height, width, 5])
    return tf.nn.conv2d_transpose(x, const("w", 3, 3, 5, 8), shape, 2, padding)


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (
            lambda x: transposed(x, 8, 12, "SAME"),
            (4, 6, 8),
            "Conv2DBackpropInput Mul Pack Shape StridedSlice",
        ),
        (
            lambda x: transposed(x, 9, 13, "VALID"),
            (4, 6, 8),
            "Add Conv2DBackpropInput Mul Pack Shape StridedSlice",
        ),
    ],
)
def test_the_output_shape_is_computed_from_the_input(function, shape, ops):
    assert repaired(function, compute_shape_as_keras_2, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: transposed(x, 10, 14, "VALID"), (4, 6, 8)),
    ],
)
def test_output_padding_is_left_alone(function, shape):
    assert stays(function, compute_shape_as_keras_2, *shape)

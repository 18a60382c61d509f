import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.dense_layers import (
    convolve_instead_of_multiplying,
    multiply_as_matrices,
)
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: x @ const("w", 8, 3), (4, 6, 8), "MatMul Reshape"),
        (lambda x: x @ const("w", 8, 3), (5, 8), "MatMul Reshape"),
    ],
)
def test_a_dense_layer_becomes_a_plain_product(function, shape, ops):
    assert repaired(function, multiply_as_matrices, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.matmul(x, x, transpose_b=True), (5, 8)),
        (lambda x: x @ const("w", 8, 3), (None, 8)),
    ],
)
def test_other_products_are_left_alone(function, shape):
    assert stays(function, multiply_as_matrices, *shape)


def test_a_dense_layer_on_an_image_becomes_a_convolution():
    def dense(x):
        return x @ const("w", 8, 3)

    assert repaired(dense, convolve_instead_of_multiplying, 4, 6, 8) == {"Conv2D"}
    assert stays(dense, convolve_instead_of_multiplying, 5, 8)

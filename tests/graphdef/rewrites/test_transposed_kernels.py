import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.transposed_kernels import store_kernels_transposed
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.matmul(x, const("w", 3, 8), transpose_b=True), (8,), "MatMul"),
        (lambda x: tf.matmul(x @ (w := const("w", 8, 3)), w, transpose_b=True), (8,), "MatMul"),
    ],
)
def test_a_kernel_is_stored_as_it_is_used(function, shape, ops):
    assert repaired(function, store_kernels_transposed, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.matmul(x, x, transpose_b=True), (8,)),
    ],
)
def test_a_product_of_tensors_is_left_alone(function, shape):
    assert stays(function, store_kernels_transposed, *shape)

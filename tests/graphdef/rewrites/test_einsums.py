import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.einsums import multiply_instead_of_einsum
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (
            lambda x: tf.einsum("aecd,abcd->acbe", x, tf.sin(x)),
            (4, 6, 8),
            "BatchMatMulV2 Sin Transpose",
        ),
        (
            lambda x: tf.einsum("abc,cde->abde", x, const("w", 8, 2, 3)),
            (5, 8),
            "BatchMatMulV2 Reshape",
        ),
        (
            lambda x: tf.einsum("abcd,cde->abe", x, const("w", 6, 8, 3)),
            (4, 6, 8),
            "BatchMatMulV2 Reshape",
        ),
    ],
)
def test_the_einsums_of_attention_become_products(function, shape, ops):
    assert repaired(function, multiply_instead_of_einsum, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.einsum("abc,abc->ab", x, x), (5, 8)),
        (lambda x: tf.einsum("abc->cba", x), (5, 8)),
    ],
)
def test_others_are_left_alone(function, shape):
    assert stays(function, multiply_instead_of_einsum, *shape)

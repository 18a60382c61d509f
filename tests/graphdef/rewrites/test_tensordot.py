import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.tensordot import multiply_without_reshaping
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize("shape", [(4, 6, 8), (5, 8)])
def test_a_tensordot_becomes_one_product(shape):
    ops = repaired(
        lambda x: tf.tensordot(x, const("w", 8, 3), 1), multiply_without_reshaping, *shape
    )
    assert "BatchMatMulV2" in ops and "MatMul" not in ops


def test_a_product_over_two_axes_is_left_alone():
    def product(x):
        return tf.tensordot(x, const("w", 6, 8, 3), 2)

    assert stays(product, multiply_without_reshaping, 4, 6, 8)

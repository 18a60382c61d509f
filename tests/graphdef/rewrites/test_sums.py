import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.sums import sum_with_add_n
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: x @ const("w", 8, 8) + x, (8,), "AddN MatMul"),
        (lambda x: x * const("w", 8) + 2, (8,), "Mul Sub"),
    ],
)
def test_an_addition_that_is_no_bias_gets_another_op(function, shape, ops):
    assert repaired(function, sum_with_add_n, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x @ const("w", 8, 8) + const("b", 8), (8,)),
        (lambda x: x + tf.sin(x), (8,)),
    ],
)
def test_other_additions_are_left_alone(function, shape):
    assert stays(function, sum_with_add_n, *shape)

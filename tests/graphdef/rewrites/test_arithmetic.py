import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.arithmetic import simplify_arithmetic
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (tf.negative, (8,), "Mul"),
        (lambda x: x**3, (8,), "Mul"),
        (lambda x: tf.math.rsqrt(tf.exp(x)), (8,), "ClipByValue Exp RealDiv Sqrt"),
        (lambda x: 2 / x, (8,), "ClipByValue Mul RealDiv"),
        (lambda x: 2 - x, (8,), "AddV2 Mul"),
        (lambda x: tf.math.squared_difference(2.0, x), (8,), "Mul Sub"),
    ],
)
def test_only_ops_of_every_release_are_left(function, shape, ops):
    assert repaired(function, simplify_arithmetic, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x**4, (8,)),
        (lambda x: x**0.5, (8,)),
        (lambda x: x ** tf.constant([[[2.0]]]), (8,)),
        (lambda x: x / 2 - 1, (8,)),
    ],
)
def test_the_rest_is_left_alone(function, shape):
    assert stays(function, simplify_arithmetic, *shape)

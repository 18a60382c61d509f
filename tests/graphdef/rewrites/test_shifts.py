import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.shifts import add_vectors_as_biases
from tests.graphs import const, conv
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: conv(x, "w", 8) - const("b", 8), (4, 6, 8), "BiasAdd Conv2D"),
        (lambda x: tf.sin(x) + const("b", 8), (4, 6, 8), "Add Mul Sin"),
    ],
)
def test_a_vector_is_added_as_a_bias(function, shape, ops):
    assert repaired(function, add_vectors_as_biases, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.nn.bias_add(conv(x, "w", 8), const("b", 8)), (4, 6, 8)),
        (lambda x: const("b", 8) - x, (4, 6, 8)),
    ],
)
def test_a_bias_is_left_alone(function, shape):
    assert stays(function, add_vectors_as_biases, *shape)

import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.constant_operands import reshape_constant_operands
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: x * const("c", 1, 1, 8), (4, 6, 8), "Mul"),
        (lambda x: x * const("c", 4, 6, 1), (4, 6, 8), "Mul Reshape"),
        (lambda x: tf.nn.bias_add(x, const("c", 8)), (5, 8), "AddV2 Reshape"),
    ],
)
def test_a_constant_becomes_a_vector(function, shape, ops):
    assert repaired(function, reshape_constant_operands, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x * const("c", 8) + 1, (4, 6, 8)),
    ],
)
def test_scalars_and_channels_are_left_alone(function, shape):
    assert stays(function, reshape_constant_operands, *shape)

import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.broadcasts import spread_operands
from tests.graphs import const
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: x * tf.reduce_max(x, 3, True), (4, 6, 8), "Conv2D Max Mul"),
        (lambda x: x - tf.reduce_max(x, [1, 2], True), (4, 6, 8), "Max ResizeNearestNeighbor Sub"),
        (lambda x: x - tf.reduce_max(x, 2, True), (5, 8), "MatMul Max Reshape Sub"),
    ],
)
def test_a_narrow_operand_is_spread(function, shape, ops):
    assert repaired(function, spread_operands, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: x * tf.sin(x) + const("b", 8), (4, 6, 8)),
    ],
)
def test_constants_and_equal_shapes_are_left_alone(function, shape):
    assert stays(function, spread_operands, *shape)

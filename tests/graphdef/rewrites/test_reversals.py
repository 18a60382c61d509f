import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.reversals import gather_instead_of_reversing
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (lambda x: tf.reverse(x, [1]), (5, 8), "GatherV2"),
    ],
)
def test_a_known_length_is_gathered(function, shape, ops):
    assert repaired(function, gather_instead_of_reversing, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: tf.reverse(x, [0]), (5, 8)),
        (lambda x: tf.reverse(x, [1, 2]), (5, 8)),
    ],
)
def test_open_and_several_axes_are_left_alone(function, shape):
    assert stays(function, gather_instead_of_reversing, *shape)

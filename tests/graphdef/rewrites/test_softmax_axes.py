import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.softmax_axes import name_softmax_axes
from tests.rewriting import repaired, stays


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (tf.nn.softmax, (4, 6, 8), "Softmax"),
        (tf.nn.softmax, (5, 8), "Softmax"),
    ],
)
def test_tensorflow_still_computes_the_same(function, shape, ops):
    assert repaired(function, name_softmax_axes, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (tf.nn.softmax, (8,)),
    ],
)
def test_a_matrix_needs_no_axis(function, shape):
    assert stays(function, name_softmax_axes, *shape)

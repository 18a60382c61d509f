import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.negation import negate_by_multiplying
from tests.graphs import noise, placeholder
from tests.rewriting import is_left_alone, ops_of, rewritten


@pytest.mark.parametrize("function", [tf.nn.gelu, tf.negative, lambda x: 3 - x])
def test_only_ops_that_opencv_reads_are_left(function):
    graph = rewritten(lambda: function(placeholder(8)), negate_by_multiplying, noise(8))
    assert set(ops_of(graph)) <= {"AddV2", "Erf", "Identity", "Mul"}


@pytest.mark.parametrize("function", [lambda x: x - 3, lambda x: tf.nn.relu(-x)])
def test_what_opencv_reads_already_is_left_alone(function):
    assert is_left_alone(lambda: function(placeholder(8)), negate_by_multiplying)


@pytest.mark.parametrize("function", [tf.math.erfc, lambda x: tf.exp(x * x) * tf.math.erfc(x)])
def test_an_erfc_outside_a_gelu_keeps_its_small_values(function):
    assert is_left_alone(lambda: function(placeholder(8)), negate_by_multiplying)

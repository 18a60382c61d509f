import tensorflow as tf

from graphhalf.graphdef.rewrites.constants import fold_constants
from tests.graphs import noise, placeholder, weight
from tests.rewriting import is_left_alone, ops_of, rewritten


def rewrite(graph):
    return fold_constants(graph, ["y"])


def test_arithmetic_on_consts_becomes_a_const():
    def model():
        return placeholder(1, 4) * tf.math.rsqrt(tf.square(weight("w", 4)) + 1)

    assert ops_of(rewritten(model, rewrite, noise(1, 4))) == ["Identity", "Mul"]


def test_16_bit_arithmetic_keeps_its_type():
    def model():
        return placeholder(4, dtype=tf.float16) * tf.square(tf.constant(noise(4), tf.float16))

    assert is_left_alone(model, rewrite)

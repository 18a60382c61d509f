import tensorflow as tf

from graphhalf.graphdef.rewrites.grouped_biases import add_after_grouped_convolutions
from tests.graphs import const
from tests.rewriting import repaired, stays


def layer(x):
    return tf.nn.bias_add(tf.nn.conv2d(x, const("w", 3, 3, 4, 6), 1, "SAME"), const("b", 6))


def test_only_a_grouped_convolution_loses_its_bias_add():
    assert repaired(layer, add_after_grouped_convolutions, 5, 5, 8) == {"AddV2", "Conv2D"}
    assert stays(layer, add_after_grouped_convolutions, 5, 5, 4)

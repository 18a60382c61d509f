import tensorflow as tf

from graphhalf.graphdef.rewrites.large_activations import bypass_softplus, clip_before_tanh
from tests.rewriting import repaired, stays


def test_large_values_pass_by_a_softplus():
    assert {"ClipByValue", "Relu"} <= repaired(tf.nn.softplus, bypass_softplus, 4, 3)


def test_a_mish_only_clips():
    ops = repaired(lambda x: x * tf.tanh(tf.nn.softplus(x)), bypass_softplus, 4, 3)
    assert ops == {"ClipByValue", "Mul", "Softplus", "Tanh"}


def test_a_tanh_is_clipped():
    assert repaired(tf.tanh, clip_before_tanh, 4, 3) == {"ClipByValue", "Tanh"}


def test_activations_of_small_values_stay():
    assert stays(lambda x: tf.nn.softplus(tf.sigmoid(x)), bypass_softplus, 4, 3)
    assert stays(lambda x: tf.tanh(tf.nn.relu6(x)), clip_before_tanh, 4, 3)

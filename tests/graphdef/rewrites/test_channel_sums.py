import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.channel_sums import convolve_channel_sums
from tests.rewriting import repaired, stays


@pytest.mark.parametrize("reduce", [tf.reduce_mean, tf.reduce_sum])
def test_it_becomes_a_convolution(reduce):
    assert "Conv2D" in repaired(lambda x: reduce(x, -1, True), convolve_channel_sums, 3, 4, 5)


def test_one_over_the_pixels_stays():
    assert stays(lambda x: tf.reduce_mean(x, [1, 2], True), convolve_channel_sums, 3, 4, 5)

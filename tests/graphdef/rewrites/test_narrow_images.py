import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.narrow_images import pad_narrow_images
from tests.graphs import noise
from tests.rewriting import repaired, stays


def depthwise(stride=1, padding="SAME"):
    return lambda x: tf.nn.depthwise_conv2d(x, noise(3, 3, 4, 1), [1, stride, stride, 1], padding)


@pytest.mark.parametrize(("stride", "sizes"), [(1, (1, 5)), (2, (4, 1))])
def test_one_row_or_column_is_padded_first(stride, sizes):
    assert "Pad" in repaired(depthwise(stride), pad_narrow_images, *sizes, 4)


def test_an_even_pad_is_split():
    def padded(x):
        return depthwise(2, "VALID")(tf.pad(x, [[0, 0], [1, 1], [1, 1], [0, 0]]))

    assert repaired(padded, pad_narrow_images, 1, 1, 4) == {"DepthwiseConv2dNative", "Pad"}


def test_two_rows_stay():
    assert stays(depthwise(), pad_narrow_images, 2, 5, 4)

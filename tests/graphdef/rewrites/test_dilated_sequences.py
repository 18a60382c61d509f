import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.dilated_sequences import dilate_sequences_as_images
from tests.graphs import noise
from tests.rewriting import repaired, stays


def dilated(padding, *window):
    return lambda x: tf.nn.convolution(x, noise(*window, 4, 5), padding=padding, dilations=3)


@pytest.mark.parametrize(("padding", "length"), [("SAME", 2), ("VALID", 3)])
def test_it_becomes_a_convolution_of_one_row(padding, length):
    ops = repaired(dilated(padding, length), dilate_sequences_as_images, 11, 4)
    assert "SpaceToBatchND" not in ops


def test_a_dilated_image_stays():
    assert stays(dilated("SAME", 2, 2), dilate_sequences_as_images, 7, 7, 4)

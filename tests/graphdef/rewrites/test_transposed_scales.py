import tensorflow as tf

from graphhalf.graphdef.rewrites.transposed_scales import separate_transposed_scales
from tests.graphs import noise, placeholder
from tests.rewriting import ops_of, rewritten, stays, with_shapes


def doubled(x):
    sizes = tf.stack([tf.shape(x)[0], 6, 6, 4])
    return tf.nn.conv2d_transpose(x, noise(2, 2, 4, 2), sizes, 2)


def test_a_scale_is_kept_apart():
    graph = rewritten(
        lambda: doubled(placeholder(None, 3, 3, 2)) * noise(4),
        with_shapes(separate_transposed_scales),
        noise(2, 3, 3, 2),
    )
    assert "ClipByValue" in ops_of(graph)


def test_a_scale_after_an_activation_stays():
    assert stays(lambda x: tf.nn.relu(doubled(x)) * noise(4), separate_transposed_scales, 3, 3, 2)

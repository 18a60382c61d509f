import tensorflow as tf

from graphhalf.graphdef.freezing.in_tensorflow import static_shapes
from graphhalf.graphdef.rewrites.known_shapes import fold_shapes
from tests.graphs import noise, placeholder
from tests.rewriting import is_left_alone, ops_of, rewritten


def rewrite(graph):
    return fold_shapes(graph, static_shapes(graph))


def flattened(*shape):
    x = placeholder(*shape)
    return tf.reshape(x, tf.stack([tf.shape(x)[0], -1]))


def test_a_reshape_gets_a_constant_target_and_keeps_its_open_batch():
    graph = rewritten(lambda: flattened(None, 3, 4), rewrite, noise(5, 3, 4))
    assert ops_of(graph) == ["Identity", "Reshape"]


def test_a_known_shape_becomes_a_const():
    def model():
        return tf.cast(tf.raw_ops.Shape(input=(x := placeholder(2, 2))), tf.float32) * x

    assert "Shape" not in ops_of(rewritten(model, rewrite, noise(2, 2)))


def test_two_open_sizes_are_left_alone():
    assert is_left_alone(lambda: flattened(None, None, 4), rewrite)

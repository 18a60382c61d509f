import tensorflow as tf

from graphhalf.graphdef.rewrites.duplicates import merge_duplicates
from tests.graphs import const, noise, placeholder
from tests.rewriting import is_left_alone, rewritten

VALUES = noise(4, 4)


def rewrite(graph):
    return merge_duplicates(graph, ["y"])


def test_equal_constants_become_one():
    def model():
        kernels = const("a", values=VALUES), const("b", values=VALUES), const("c", values=-VALUES)
        return placeholder(4, 4) @ kernels[0] @ kernels[1] @ kernels[2]

    graph = rewritten(model, rewrite, noise(4, 4))
    assert [node.name for node in graph.main.with_op("Const")] == ["a", "c"]


def test_those_that_opencv_would_spoil_stay_apart():
    def model():
        x = placeholder(None, 4) @ const("a", values=VALUES) + const("b", values=VALUES)
        return tf.reshape(x, [tf.shape(x)[0], tf.shape(x)[0]])

    assert is_left_alone(model, rewrite)

import tensorflow as tf

from graphhalf.graphdef.rewrites.names import drop_call_prefixes, name_last_layers
from tests.graphs import noise, placeholder
from tests.rewriting import is_left_alone, rewritten


def test_the_last_layer_takes_the_name_of_the_output():
    graph = rewritten(
        lambda: tf.tanh(placeholder(4)), lambda g: name_last_layers(g, ["y"]), noise(4)
    )
    assert graph.main.nodes["y"].op == "Tanh"


def test_a_second_output_of_a_node_cannot_be_named():
    assert is_left_alone(
        lambda: tf.split(placeholder(4), 2)[1], lambda g: name_last_layers(g, ["y"])
    )


def test_a_prefix_is_dropped_where_that_leaves_a_free_name():
    def model():
        return tf.abs(tf.tanh(placeholder(4), "PartitionedCall_1/a"), "PartitionedCall/x")

    graph = rewritten(model, lambda graph: drop_call_prefixes(graph, ["x", "y"]), noise(4))
    assert set(graph.main.nodes) == {"x", "a", "PartitionedCall/x", "y"}

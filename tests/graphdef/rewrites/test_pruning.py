import tensorflow as tf

from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.results import Input
from tests.graphs import build, const, noise, placeholder, v1
from tests.rewriting import is_left_alone, ops_of, rewritten


def with_dead_ends():
    x = placeholder(4)
    tf.function(tf.exp)(x)
    with v1.colocate_with(const("partner", 2)):
        return tf.tanh(x, "inner") * 2


def test_unread_nodes_their_functions_and_colocation_with_them_go():
    graph = rewritten(with_dead_ends, lambda graph: prune(graph, ["y"]), noise(4))
    assert ops_of(graph) == ["Identity", "Mul", "Tanh"] and list(graph.scopes) == [""]


def test_an_inner_node_becomes_the_input():
    graph = from_tensorflow("model", build(with_dead_ends))
    prune(graph, ["y"], [Input("inner", "float32", (4,))])
    assert "x" not in graph.main.nodes and graph.main.nodes["inner"].op == "Placeholder"


def test_a_node_that_is_only_waited_for_stays():
    def model():
        with tf.control_dependencies([tf.no_op()]):
            return placeholder(4)

    assert is_left_alone(model, lambda graph: prune(graph, ["y"]))

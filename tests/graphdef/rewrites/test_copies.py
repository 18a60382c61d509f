import tensorflow as tf

from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow
from graphhalf.graphdef.rewrites.copies import bypass_copies
from tests.graphs import build, const, control_flow_v1, noise, placeholder, weight
from tests.rewriting import ops_of, rewritten


def rewrite(graph):
    return bypass_copies(graph, ["y"])


def test_copies_and_control_edges_go():
    def model():
        _, x = tf.identity_n([const("unused", 2), tf.stop_gradient(placeholder(1, 4))])
        with tf.control_dependencies([tf.no_op()]):
            return x @ weight("w", 4, 4)

    assert ops_of(rewritten(model, rewrite, noise(1, 4))) == ["Identity", "MatMul"]


def test_a_copy_that_marks_a_branch_stays():
    def model():
        x = placeholder(4)
        with control_flow_v1():
            return tf.cond(x[0] > 0, lambda: tf.identity(x), lambda: const("c", 4))

    graph = from_tensorflow("model", build(model))
    rewrite(graph)
    assert graph.main.nodes["cond/c"].input == ["^cond/switch_f"]
    assert graph.main.nodes["cond/Merge"].input[1] == "cond/Identity"

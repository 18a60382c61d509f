import tensorflow as tf

from graphhalf.graphdef.rewrites.value_lists import expand_value_lists
from tests.graphs import noise, placeholder
from tests.rewriting import is_left_alone, rewritten


def test_a_repeated_value_is_spelled_out():
    graph = rewritten(
        lambda: placeholder(8) + tf.constant(2.0, shape=[8], name="c"), expand_value_lists, noise(8)
    )
    assert graph.main.constant(graph.main.nodes["c"]).stored_count == 8


def test_a_huge_one_stays_short():
    assert is_left_alone(
        lambda: placeholder() + tf.constant(2.0, shape=[2**20]), expand_value_lists
    )

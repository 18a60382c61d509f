import pytest

from graphhalf.graphdef.freezing.in_tensorflow import static_shapes
from graphhalf.graphdef.rewrites.channel_vectors import flatten_channel_vectors
from tests.graphs import const, conv, noise, placeholder
from tests.rewriting import is_left_alone, ops_of, rewritten


def rewrite(graph):
    return flatten_channel_vectors(graph, static_shapes(graph))


def biased(*shape):
    return conv(placeholder(None, 8, 8, 4), "a", 8) + const("bias", *shape)


def test_a_bias_becomes_a_vector_and_a_bias_add():
    graph = rewritten(lambda: biased(1, 1, 1, 8), rewrite, noise(2, 8, 8, 4))
    assert "BiasAdd" in ops_of(graph)


@pytest.mark.parametrize("shape", [(1, 1, 8, 1), (1, 1, 1, 1, 8)])
def test_what_is_not_one_value_for_each_channel_is_left_alone(shape):
    assert is_left_alone(lambda: biased(*shape), rewrite)

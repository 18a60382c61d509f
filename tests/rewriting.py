"""What every rewrite is held to: the same numbers in TensorFlow, and no change the second time."""

from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, to_tensorflow
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.shapes import Shapes
from tests.graphs import build, error, noise, placeholder, run_tensorflow


def rewritten(model, rewrite, x):
    """The graph that `rewrite` makes of `model`, without the nodes that it left unread."""
    graph = from_tensorflow("model", original := build(model))
    assert rewrite(graph)
    once = graph.serialized().to_bytes()
    assert not rewrite(graph) and graph.serialized().to_bytes() == once
    prune(graph, ["y"])
    assert error(run_tensorflow(original, x), run_tensorflow(to_tensorflow(graph), x)) < 1e-5
    return graph


def is_left_alone(model, rewrite):
    graph = from_tensorflow("model", build(model))
    return not rewrite(graph) and graph.is_as_read


def ops_of(graph):
    return sorted(node.op for node in graph.proto.node if node.op not in ("Const", "Placeholder"))


def with_shapes(rewrite):
    return lambda graph: rewrite(graph, Shapes(graph.main))


def spelled(function, rewrite, *shape):
    """The ops that `rewrite` leaves of `function` on an input of that shape, with an open batch."""
    graph = rewritten(
        lambda: function(placeholder(None, *shape)), with_shapes(rewrite), noise(3, *shape)
    )
    return set(ops_of(graph)) - {"Identity"}


def stays(function, rewrite, *shape):
    return is_left_alone(lambda: function(placeholder(None, *shape)), with_shapes(rewrite))

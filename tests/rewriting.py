"""What every rewrite is held to: the same numbers in TensorFlow, and no change the second time."""

import numpy as np

from graphhalf.graphdef.freezing.in_tensorflow import from_tensorflow, to_tensorflow
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.shapes.shape_inference import Shapes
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


def assert_same(original, changed, x, **feeds):
    """Compares value by value, so that a huge one hides nothing, and inf and NaN must agree."""
    wanted, got = (run_tensorflow(each, x, **feeds) for each in (original, changed))
    assert (got.shape, got.dtype) == (wanted.shape, wanted.dtype)
    np.testing.assert_allclose(got, wanted, rtol=1e-4, atol=1e-4)


def with_extremes(*shape):
    """A batch of noise in which each sample holds one extreme value."""
    extremes = [np.inf, -np.inf, np.nan, 1e9, -1e9, 1e30, -1e30, 0]
    x = noise(len(extremes), *shape)
    x.reshape(len(x), -1)[:, x[0].size // 2] = extremes
    return x


def is_left_alone(model, rewrite):
    graph = from_tensorflow("model", build(model))
    return not rewrite(graph) and graph.is_as_read


def ops_of(graph):
    return sorted(node.op for node in graph.proto.node if node.op not in ("Const", "Placeholder"))


def with_shapes(rewrite):
    return lambda graph: rewrite(graph, Shapes(graph.main))


def repaired(function, rewrite, *shape):
    """The ops that `rewrite` leaves of `function` on an input of that shape, with an open batch."""

    def model():
        return function(placeholder(None, *shape))

    graph = rewritten(model, with_shapes(rewrite), noise(3, *shape))
    batches = [with_extremes(*shape), noise(1, *shape)]
    # With oneDNN, a convolution gives an empty batch the wrong shape.
    if not {"Conv2D", "DepthwiseConv2dNative"} & {*ops_of(graph)}:
        batches.append(noise(0, *shape))
    for x in batches:
        assert_same(build(model), to_tensorflow(graph), x)
    return set(ops_of(graph)) - {"Identity"}


def stays(function, rewrite, *shape):
    return is_left_alone(lambda: function(placeholder(None, *shape)), with_shapes(rewrite))

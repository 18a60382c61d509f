import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.group_norms import normalize_groups_in_place
from tests.graphs import noise, placeholder
from tests.rewriting import ops_of, rewritten, stays, with_shapes


def normalized(x, groups, axes):
    sizes = x.shape[1:].as_list()
    grouped = tf.reshape(x, [-1, *sizes[:-1], groups, sizes[-1] // groups])
    mean, variance = tf.nn.moments(grouped, axes, keepdims=True)
    scale = noise(groups, sizes[-1] // groups)
    return tf.reshape(
        tf.nn.batch_normalization(grouped, mean, variance, 0.5, scale, 1e-3), [-1, *sizes]
    )


@pytest.mark.parametrize(
    ("shape", "groups", "axes"),
    [((3, 4, 6), 2, [1, 2, 4]), ((3, 4, 6), 6, [1, 2, 4]), ((5, 6), 3, [1, 3])],
)
def test_the_statistics_are_taken_on_an_image(shape, groups, axes):
    def model():
        return normalized(placeholder(None, *shape), groups, axes)

    graph = rewritten(model, with_shapes(normalize_groups_in_place), noise(3, *shape))
    assert ("MatMul" in ops_of(graph)) == (groups < 6)


def test_statistics_over_other_axes_stay():
    assert stays(lambda x: normalized(x, 2, [1, 2, 3]), normalize_groups_in_place, 3, 4, 6)

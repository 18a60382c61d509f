import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.dropout import remove_idle_dropout
from tests.graphs import noise, placeholder
from tests.rewriting import is_left_alone, ops_of, rewritten


def by_floor(keep):
    x = placeholder(8)
    return x / keep * tf.floor(keep + tf.random.uniform(tf.shape(x)))


def by_comparison(keep):
    x = placeholder(8)
    return x * (1 / keep) * tf.cast(tf.random.uniform(tf.shape(x)) >= 1 - keep, tf.float32)


def by_selection(keep):
    return tf.nn.dropout(placeholder(8), 1 - keep)


@pytest.mark.parametrize("dropout", [by_floor, by_comparison, by_selection])
def test_dropout_is_removed_only_if_it_keeps_everything(dropout):
    graph = rewritten(lambda: dropout(tf.constant(1.0)), remove_idle_dropout, noise(8))
    assert set(ops_of(graph)) == {"Identity"}
    assert is_left_alone(lambda: dropout(tf.constant(0.5)), remove_idle_dropout)


def test_a_mask_that_widens_its_tensor_is_left_alone():
    def model():
        return placeholder(8) * tf.floor(1 + tf.random.uniform([3, 8]))

    assert is_left_alone(model, remove_idle_dropout)

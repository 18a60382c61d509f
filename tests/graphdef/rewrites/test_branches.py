import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.branches import take_constant_branches
from tests.graphs import control_flow_v1, noise, placeholder
from tests.rewriting import is_left_alone, ops_of, rewritten


def take(graph):
    return take_constant_branches(graph, ["y"])


def model(flag):
    x = placeholder(8)
    return tf.cond(tf.identity(flag), lambda: tf.sin(x), lambda: tf.tanh(x))


@pytest.mark.parametrize(("flag", "op"), [(True, "Sin"), (False, "Tanh")])
def test_only_the_branch_of_a_switch_that_is_taken_is_left(flag, op):
    with control_flow_v1():
        assert set(ops_of(rewritten(lambda: model(flag), take, noise(8)))) == {"Identity", op}


@pytest.mark.parametrize("flag", [True, False])
def test_an_if_becomes_a_call(flag):
    assert "StatefulPartitionedCall" in ops_of(rewritten(lambda: model(flag), take, noise(8)))


def test_a_condition_that_is_fed_is_left_alone():
    assert is_left_alone(lambda: model(placeholder(name="flag", dtype=tf.bool)), take)


@pytest.mark.parametrize("flag", [True, False])
def test_a_merge_still_says_which_branch_it_took(flag):
    def numbered():
        low, high = tf.raw_ops.Switch(data=placeholder(8), pred=flag)
        value, index = tf.raw_ops.Merge(inputs=[tf.sin(low), tf.tanh(high)])
        return value + tf.cast(index, tf.float32)

    assert "Merge" not in ops_of(rewritten(numbered, take, noise(8)))


def test_an_if_takes_any_filled_array_for_true():
    def by_array():
        first, second = (
            tf.function(f).get_concrete_function(tf.TensorSpec([8])) for f in (tf.sin, tf.tanh)
        )
        for branch in (first, second):
            branch.add_to_graph()
        return tf.raw_ops.If(
            cond=[False],
            input=[placeholder(8)],
            Tout=[tf.float32],
            then_branch=first,
            else_branch=second,
        )[0]

    assert "StatefulPartitionedCall" in ops_of(rewritten(by_array, take, noise(8)))

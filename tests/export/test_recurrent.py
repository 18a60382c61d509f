"""A loop becomes an LSTM or a GRU only if it is one for every input."""

import keras
import numpy as np
import onnx
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, shrink
from tests.graphs import build, const, noise, placeholder, run_tensorflow, save

UNITS = 4


def lstm(on_memory=tf.identity, on_input=tf.identity, most_steps=None):
    """An LSTM over time-first steps, written by hand so that its parts can be changed."""
    x = placeholder(None, 1, 3)
    kernel, recurrent = const("kernel", 3, 4 * UNITS), const("recurrent", UNITS, 4 * UNITS)
    bias = const("bias", values=np.full(4 * UNITS, 3, "f4"))  # the memory grows with each step
    length = tf.shape(x)[0]
    steps = tf.TensorArray(tf.float32, length, element_shape=[1, 3]).unstack(x)

    def step(time, hidden, memory):
        gates = on_input(steps.read(time)) @ kernel + hidden @ recurrent + bias
        i, f, c, o = tf.split(gates, 4, 1)
        memory = on_memory(tf.sigmoid(f) * memory + tf.sigmoid(i) * tf.tanh(c))
        return time + 1, tf.sigmoid(o) * tf.tanh(memory), memory

    start = 0, tf.zeros((1, UNITS)), tf.zeros((1, UNITS))
    return tf.while_loop(
        lambda time, *_: time < length, step, start, maximum_iterations=most_steps
    )[2]


def converted(source, **options):
    shrink(source, output := source.with_suffix(".onnx"), ShrinkOptions(dtype="float32", **options))
    present = {node.op_type for node in onnx.load(output).graph.node}
    return onnxruntime.InferenceSession(output), present & {"GRU", "LSTM", "Loop"}


@pytest.mark.parametrize(
    ("changes", "op"),
    [
        ({}, "LSTM"),
        ({"on_memory": lambda memory: tf.clip_by_value(memory, -6.0, 6.0)}, "Loop"),
        ({"on_memory": lambda memory: 500 * tf.tanh(memory / 500)}, "Loop"),
        ({"on_input": lambda x: tf.where(tf.abs(x) > 2, 0.0, x)}, "Loop"),
        ({"most_steps": 10}, "Loop"),
    ],
)
def test_what_shows_only_on_large_or_long_input_keeps_the_loop(tmp_path, changes, op):
    graph_def = build(lambda: lstm(**changes))
    session, present = converted(save(graph_def, tmp_path / "model.pb"), outputs="y")
    assert present == {op}
    x = noise(40, 1, 3) * 3
    (got,) = session.run(None, {"x": x})
    np.testing.assert_allclose(got, run_tensorflow(graph_def, x), rtol=1e-4)


def test_one_initial_state_serves_a_whole_batch(tmp_path):
    x, state = keras.Input((5, 3), name="x"), keras.Input((UNITS,), name="state")
    model = keras.Model([x, state], keras.layers.GRU(UNITS)(x, initial_state=[state]))
    model.save(tmp_path / "model.keras")
    session, present = converted(tmp_path / "model.keras")
    assert present == {"GRU"}
    for states in (1, 3):
        feed = {"x": noise(3, 5, 3), "state": noise(states, UNITS)}
        wanted = model([feed["x"], np.broadcast_to(feed["state"], (3, UNITS))])
        np.testing.assert_allclose(session.run(None, feed)[0], wanted, atol=1e-5)

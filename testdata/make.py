"""Makes the files in this folder: `python testdata/make.py`.

The images are scikit-learn's copy of "Optical Recognition of Handwritten Digits" by E. Alpaydin
and C. Kaynak (UCI Machine Learning Repository, CC BY 4.0), with their labels.
"""

from pathlib import Path

import numpy as np
import tensorflow as tf
from sklearn.datasets import load_digits

from graphhalf import ShrinkOptions, shrink

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
v1 = tf.compat.v1


def digits_network(images):
    rng = np.random.default_rng(0)

    def layer(name, *shape):
        spread = np.sqrt(2 / np.prod(shape[:-1]))
        kernel = v1.Variable(rng.normal(0, spread, shape).astype("f4"), name=f"{name}/kernel")
        return kernel, v1.Variable(np.zeros(shape[-1], "f4"), name=f"{name}/bias")

    x = images
    for name, channels in (("conv1", 16), ("conv2", 32)):
        kernel, bias = layer(name, 3, 3, x.shape[-1], channels)
        x = tf.nn.relu(tf.nn.bias_add(tf.nn.conv2d(x, kernel, 1, "SAME"), bias))
    x = tf.nn.max_pool2d(x, 2, 2, "VALID")
    x = tf.reshape(x, tf.stack([tf.shape(x)[0], -1]))
    kernel, bias = layer("hidden", 4 * 4 * 32, 48)
    x = tf.nn.relu(tf.nn.bias_add(tf.matmul(x, kernel), bias))
    kernel, bias = layer("logits", 48, 10)
    return tf.nn.bias_add(tf.matmul(x, kernel), bias)


def make_digits():
    digits = load_digits()
    order = np.random.default_rng(0).permutation(len(digits.target))
    images, labels = (digits.images[order, ..., None] / 16).astype("f4"), digits.target[order]
    np.save(HERE / "digits_images.npy", images[:HELD_OUT])
    np.save(HERE / "digits_labels.npy", labels[:HELD_OUT].astype("u1"))

    with tf.Graph().as_default() as graph, v1.Session() as session:
        image = v1.placeholder(tf.float32, [None, 8, 8, 1], name="image")
        label = v1.placeholder(tf.int64, [None])
        logits = digits_network(image)
        tf.nn.softmax(logits, name="scores")
        loss = tf.reduce_mean(tf.nn.sparse_softmax_cross_entropy_with_logits(label, logits))
        step = v1.train.AdamOptimizer(2e-3).minimize(loss)
        session.run(v1.global_variables_initializer())
        for _ in range(25):
            for batch in np.array_split(np.arange(HELD_OUT, len(labels)), 30):
                session.run(step, {image: images[batch], label: labels[batch]})
        frozen = v1.graph_util.convert_variables_to_constants(
            session, graph.as_graph_def(), ["scores"]
        )
    (HERE / "digits_cnn.pb").write_bytes(frozen.SerializeToString(deterministic=True))


def make_dense():
    """A small text graph, whose kernel is a list of values."""
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [None, 8], name="x")
        values = np.random.default_rng(1).normal(size=(8, 8)).round(3).ravel().tolist()
        kernel = tf.constant(0.0, shape=[8, 8], name="kernel")
        tf.matmul(x, tf.identity(kernel, name="kernel/read"), name="y")
    graph_def = graph.as_graph_def()
    graph_def.node[1].attr["value"].tensor.float_val[:] = values
    (HERE / "dense.pbtxt").write_text(str(graph_def))


def make_assorted():
    """Many kinds of node in few bytes, as a seed for fuzzing."""
    rng = np.random.default_rng(2)

    def weight(*shape):
        return tf.identity(tf.constant(rng.uniform(0.1, 1, shape).astype("f4"), name="w"))

    with tf.Graph().as_default() as graph:
        x = tf.nn.conv2d(v1.placeholder(tf.float32, [None, 4, 4, 8]), weight(4, 4, 8, 8), 1, "SAME")
        x = v1.nn.fused_batch_norm(x, *(weight(8) for _ in range(4)), is_training=False)[0]
        x = tf.nn.batch_normalization(x, weight(8), weight(8), weight(8), None, 1e-3)
        x = tf.reshape(tf.maximum(x, x * 0.1), tf.stack([tf.shape(x)[0], -1]))
        x = tf.nn.bias_add(x @ weight(128, 9), tf.zeros(9))
        tf.nn.softmax(x)
    (HERE / "assorted.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))

    with tf.Graph().as_default() as graph:
        layer = tf.function(lambda x, kernel: x @ kernel[:4] @ weight(32, 32), autograph=False)
        layer(v1.placeholder(tf.float32, [1, 4]), weight(5, 32))
    (HERE / "function.pb").write_bytes(graph.as_graph_def().SerializeToString(deterministic=True))


if __name__ == "__main__":
    v1.disable_resource_variables()  # gives the Const -> Identity pairs of a TensorFlow 1 graph
    v1.disable_eager_execution()
    make_digits()
    make_dense()
    make_assorted()
    shrink(HERE / "digits_cnn.pb", HERE / "digits_cnn.onnx", ShrinkOptions(dtype="float32"))

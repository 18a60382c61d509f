import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.batch_norms import fold_batch_norms
from tests.graphs import const, noise, placeholder, v1
from tests.rewriting import is_left_alone, ops_of, rewritten


def rewrite(graph, ends=("y",), kept=()):
    return fold_batch_norms(graph, ends, lambda name: name in kept)


def vectors(size):
    return [const(name, values=abs(noise(size, seed=n)) + 0.1) for n, name in enumerate("gbmv")]


def fused(x, **settings):
    return v1.nn.fused_batch_norm(x, *vectors(x.shape[-1]), **{"is_training": False} | settings)[0]


def decomposed(x):
    gamma, beta, mean, variance = vectors(x.shape[-1])
    return tf.nn.batch_normalization(x, mean, variance, beta, gamma, 1e-3)


def image():
    return placeholder(2, 6, 6, 4)


def plain(x):
    return tf.nn.conv2d(x, const("k", 3, 3, 4, 6), 1, "SAME")


LAYERS = {
    "Conv2D": lambda x: tf.nn.bias_add(plain(x), const("bias", values=noise(6))),
    "DepthwiseConv2dNative": lambda x: tf.nn.depthwise_conv2d(
        x, const("k", 3, 3, 4, 2), [1] * 4, "SAME"
    ),
    "Conv2DBackpropInput": lambda x: tf.nn.conv2d_transpose(
        x, const("k", 2, 2, 5, 4), [2, 12, 12, 5], 2
    ),
}


@pytest.mark.parametrize(
    "norm", [fused, decomposed, lambda x: (x - vectors(x.shape[-1])[0]) / vectors(x.shape[-1])[1]]
)
@pytest.mark.parametrize("op", LAYERS)
def test_a_batch_norm_becomes_a_bias(op, norm):
    graph = rewritten(lambda: norm(LAYERS[op](image())), rewrite, noise(2, 6, 6, 4))
    assert ops_of(graph) == sorted([op, "BiasAdd", "Identity"])


def test_after_a_transposed_matrix_too():
    def model():
        return decomposed(tf.matmul(placeholder(2, 4), const("k", 4, 4), transpose_b=True))

    assert ops_of(rewritten(model, rewrite, noise(2, 4))) == ["BiasAdd", "Identity", "MatMul"]


@pytest.mark.parametrize(
    "model",
    [
        lambda: fused(y := plain(image())) + y,
        lambda: plain(image()) * const("for_each_column", 6, 1),
        lambda: vectors(6)[0] / plain(image()),
        lambda: v1.nn.fused_batch_norm(plain(image()), *vectors(6)[:2], is_training=True)[0],
        lambda: fused(plain(image()), data_format="NCHW"),
        lambda: fused(tf.nn.conv2d(image(), k := const("k", 1, 1, 4, 4), 1, "SAME")) + k[0, 0, 0],
    ],
)
def test_what_is_no_scale_of_one_layer_stays(model):
    assert is_left_alone(model, rewrite)


@pytest.mark.parametrize("named", [{"kept": ["k"]}, {"kept": ["v"]}, {"ends": ["y", "Conv2D"]}])
def test_what_the_user_named_stays(named):
    assert is_left_alone(lambda: fused(plain(image())), lambda graph: rewrite(graph, **named))

import numpy as np
import pytest
import tensorflow as tf

from graphhalf.graphdef.rewrites.layer_norms import decompose_layer_norms
from tests.graphs import v1
from tests.rewriting import repaired, stays


def normalized(x, scale=1.0):
    rows = tf.shape(x)[0] * np.prod(x.shape[1:-1], dtype="i4")
    flat = tf.reshape(x, [1, rows, x.shape[-1], 1])
    vectors = tf.fill([rows], scale), tf.fill([rows], 0.0)
    return tf.reshape(v1.nn.fused_batch_norm(flat, *vectors, data_format="NCHW")[0], tf.shape(x))


@pytest.mark.parametrize(
    ("function", "shape", "ops"),
    [
        (normalized, (4, 6, 8), "AddV2 Mean Mul RealDiv Sqrt Sub"),
        (normalized, (5, 8), "AddV2 Mean Mul RealDiv Sqrt Sub"),
    ],
)
def test_a_batch_norm_over_the_last_axis_is_spelled_out(function, shape, ops):
    assert repaired(function, decompose_layer_norms, *shape) == set(ops.split())


@pytest.mark.parametrize(
    ("function", "shape"),
    [
        (lambda x: normalized(x, scale=2.0), (5, 8)),
    ],
)
def test_one_that_scales_is_left_alone(function, shape):
    assert stays(function, decompose_layer_norms, *shape)

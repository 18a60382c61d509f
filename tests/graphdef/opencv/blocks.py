"""Small pieces of TensorFlow graphs with random sizes, from which whole ones are composed."""

import itertools
import math
import random
from functools import partial

import numpy as np
import tensorflow as tf

from tests.graphs import v1

pick = random.choice
_REDUCTIONS = [tf.reduce_mean, tf.reduce_sum, tf.reduce_max]
_POOLINGS = [tf.nn.max_pool2d, tf.nn.avg_pool2d]
_RESIZES = [v1.image.resize_bilinear, v1.image.resize_nearest_neighbor]


def values(*shape, low=None):
    rng = np.random.default_rng(random.getrandbits(32))
    if low is not None:
        return tf.constant(rng.uniform(low, 1.5, shape), tf.float32)
    return tf.constant(rng.normal(size=shape) / math.prod(shape[:-1]) ** 0.5, tf.float32)


def vector(x):
    return values(x.shape[-1], low=0.5)


def conv(x, channels=None, size=None, strides=1, padding="SAME", groups=1, **options):
    size, channels = (
        size or pick([(1, 1), (2, 2), (3, 3), (1, 3), (5, 5)]),
        channels or pick([4, 16, 24]),
    )
    return tf.nn.conv2d(
        x, values(*size, x.shape[-1] // groups, channels), strides, padding, **options
    )


def dense(x, width=None):
    return x @ values(x.shape[-1], width or pick([8, 36, 48]))


def like(x):
    """Another tensor of the same shape."""
    return conv(x, x.shape[-1]) if x.shape.rank == 4 else tf.tanh(x * 0.7)


def biased(x):
    return pick([tf.nn.bias_add, tf.add, lambda x, y: tf.raw_ops.Add(x=x, y=y), lambda x, y: x])(
        x, vector(x)
    )


def padding():
    return pick(["SAME", "VALID"])


def positive(x):
    return tf.sigmoid(x) + 0.5


def batch_norm(x):
    return v1.nn.fused_batch_norm(x, *(vector(x) for _ in range(4)), is_training=False)[0]


def depthwise(x):
    size, stride = pick([2, 3, 5]), pick([1, 2])
    kernel = values(size, size, x.shape[-1], pick([1, 1, 2]))
    return biased(tf.nn.depthwise_conv2d(x, kernel, [1, stride, stride, 1], padding()))


def dilated_by_hand(x):
    pads = [[2, 2 + size % 2] for size in x.shape[1:3]]
    y = conv(tf.space_to_batch_nd(x, [2, 2], pads), size=(3, 3), padding="VALID")
    return tf.batch_to_space(
        tf.nn.bias_add(y, vector(y)), [2, 2], [[0, end - 2] for _, end in pads]
    )


def transposed(x, computed=True, sizes=(1, 2, 3, 4, 5), strides=(1, 2, 2, 3)):
    size, stride, mode = pick(sizes), pick(strides), padding()
    mode = mode if size >= stride else "SAME"
    shape, extra = tf.shape(x), 0 if mode == "SAME" else max(size - stride, 0)
    sizes = [
        shape[axis] * stride + extra if mode == "VALID" else shape[axis] * stride for axis in (1, 2)
    ]
    sizes = sizes if computed else [n * stride + extra for n in x.shape[1:3]]
    kernel = values(size, size, 12, x.shape[-1])
    y = tf.nn.conv2d_transpose(x, kernel, tf.stack([shape[0], *sizes, 12]), stride, mode)
    known = [n * stride + extra for n in x.shape[1:3]]
    y.set_shape([None, *known, 12])
    return biased(y)


def resized(x, function, **options):
    size = pick([[2 * x.shape[1], 3 * x.shape[2]], [2 * n for n in x.shape[1:3]]])
    return function(x, size if options else pick([size, [7, 9]]), **options)


def resized_by_factors(x, function, **options):
    y = function(x, tf.shape(x)[1:3] * tf.constant([2, 3]), **options)
    y.set_shape([None, x.shape[1] * 2, x.shape[2] * 3, x.shape[3]])
    return y


def in_each_way(block, **choices):
    """One block for each combination of these arguments."""
    return {
        f"{block.__name__} {number}": partial(block, **dict(zip(choices, values, strict=True)))
        for number, values in enumerate(itertools.product(*choices.values()))
    }


def padded(x, mode="CONSTANT"):
    pads = pick([[[1, 1], [1, 1]], [[0, 1], [0, 1]], [[1, 2], [2, 0]], [[2, 2], [1, 1]]])
    return tf.pad(x, [[0, 0], *pads, [0, 0]], mode)


def reduced(x, axes, keepdims, function=None):
    return (function or pick(_REDUCTIONS))(x, axes, keepdims)


def pooled(x, function, mode):
    return function(x, pick([2, 3]), pick([1, 2, 3]), mode)


def with_a_constant(x, function, is_vector):
    return function(x, vector(x) if is_vector else 1.7)


def gated(x, function):
    gate = tf.reshape(dense(tf.reduce_mean(x, [1, 2]), x.shape[-1]), [-1, 1, 1, x.shape[-1]])
    return function(x, tf.sigmoid(gate))


def layer_norm(x):
    mean, variance = tf.nn.moments(x, [-1], keepdims=True)
    return (x - mean) * (tf.math.rsqrt(variance + 1e-3) * vector(x)) + vector(x)


def through_nchw(x):
    planes = tf.nn.bias_add(tf.transpose(x, [0, 3, 1, 2]), vector(x), "NCHW")
    return tf.transpose(tf.nn.relu(planes), [0, 2, 3, 1])


def decomposed_softmax(x):
    exp = tf.exp(x - tf.reduce_max(x, -1, keepdims=True))
    return exp / tf.reduce_sum(exp, -1, keepdims=True)


def split(x):
    first, second = tf.split(x, 2, -1)
    return pick([tf.multiply, lambda a, b: tf.concat([b, a], -1)])(first, tf.tanh(second))


def reshaped(x, *sizes):
    y = tf.reshape(x, pick([[-1, *sizes], tf.stack([tf.shape(x)[0], *sizes])]))
    y.set_shape([None, *sizes])
    return y


def flattened(x):
    y = tf.reshape(x, tf.stack(pick([[tf.shape(x)[0], -1], [-1, tf.reduce_prod(tf.shape(x)[1:])]])))
    y.set_shape([None, math.prod(x.shape[1:])])
    return y


def conv1d(x):
    return biased(tf.nn.conv1d(x, values(3, x.shape[-1], 16), pick([1, 2]), padding()))


_ACTIVATIONS = [
    *(tf.abs, tf.nn.elu, tf.math.erf, tf.nn.leaky_relu, tf.negative, tf.nn.relu, tf.nn.relu6),
    *(tf.nn.selu, tf.sigmoid, tf.nn.softplus, tf.nn.softsign, tf.square, tf.tanh, tf.sin, tf.cos),
]
ON_ANY = {
    **{function.__name__: function for function in _ACTIVATIONS},
    **{
        f.__name__: lambda x, f=f: f(positive(x))
        for f in (tf.exp, tf.math.log, tf.sqrt, tf.math.rsqrt, tf.math.reciprocal)
    },
    "clip": lambda x: tf.clip_by_value(x, -0.3, 0.5),
    "clip op": lambda x: tf.raw_ops.ClipByValue(t=x, clip_value_min=-0.3, clip_value_max=0.5),
    "leak": lambda x: tf.maximum(*random.sample([0.1 * x, x], 2)),
    "maximum": lambda x: tf.maximum(pick([x, x * 0.5]), like(x)),
    "minimum": lambda x: tf.minimum(pick([x, x * 0.5]), like(x)),
    "one bound": lambda x: pick([tf.maximum, tf.minimum])(pick([x, x * 0.5]), 0.1),
    **in_each_way(
        with_a_constant,
        function=[tf.add, tf.subtract, tf.multiply, tf.divide],
        is_vector=[False, True],
    ),
    "bias": lambda x: tf.nn.bias_add(x, vector(x)),
    "one value first": lambda x: pick([tf.add, tf.subtract, tf.multiply, tf.divide])(
        1.7, positive(x)
    ),
    "row": lambda x: pick([tf.add, tf.multiply])(x, values(1, x.shape[-1], low=0.5)),
    "whole constant": lambda x: pick([tf.add, tf.multiply])(x, values(*x.shape[1:], low=0.5)),
    "scale and shift": lambda x: biased(x * vector(x)),
    "residual": lambda x: pick([tf.add, tf.subtract, tf.multiply])(*random.sample([x, like(x)], 2)),
    "scaled residual": lambda x: x + like(x) * vector(x),
    "quotient": lambda x: x / positive(like(x)),
    "three terms": lambda x: tf.add_n([x, like(x), like(x)]),
    "swish": lambda x: x * tf.sigmoid(x),
    "power": lambda x: pick(
        [tf.pow(x, 2.0), tf.pow(x, 3.0), tf.math.squared_difference(x, like(x))]
    ),
    "prelu": lambda x: tf.nn.relu(x) - vector(x) * tf.nn.relu(-x),
    "unfused batch norm": lambda x: tf.nn.batch_normalization(
        x, *(vector(x) for _ in range(4)), 1e-3
    ),
    "layer norm": layer_norm,
    "unit norm": lambda x: tf.nn.l2_normalize(x, -1),
    "softmax": tf.nn.softmax,
    "spelled-out softmax": decomposed_softmax,
    "concat": lambda x: tf.concat([x, like(x)], pick([-1, 1, x.shape.rank - 1])),
    "split": split,
    "slice": lambda x: pick([x[..., 1:], x[..., :-2], x[:, 1:], x[:, 1:-1]]),
    "dense": lambda x: biased(tf.tensordot(x, values(x.shape[-1], 40), 1)),
}
ON_RANK = {
    4: {
        "conv": lambda x: biased(conv(x, strides=pick([1, 2, [1, 2], 3]), padding=padding())),
        "grouped": lambda x: biased(conv(x, 16, groups=2)),
        "explicit padding": lambda x: conv(x, padding=[[0, 0], [1, 0], [2, 1], [0, 0]]),
        "depthwise": depthwise,
        "dilations": lambda x: biased(conv(x, size=(3, 3), dilations=2, padding=padding())),
        "atrous": lambda x: biased(
            tf.nn.atrous_conv2d(x, values(3, 3, x.shape[-1], 16), pick([2, 3]), padding())
        ),
        "atrous depthwise": lambda x: tf.nn.depthwise_conv2d(
            x, values(3, 3, x.shape[-1], 1), [1] * 4, padding(), dilations=[2, 2]
        ),
        "dilated by hand": dilated_by_hand,
        "transposed": transposed,
        "transposed with gaps": lambda x: transposed(x, False, sizes=[1, 2], strides=[3]),
        "transposed to known sizes": lambda x: transposed(x, computed=False),
        "batch norm": batch_norm,
        "conv and batch norm": lambda x: batch_norm(biased(conv(x))),
        **in_each_way(pooled, function=_POOLINGS, mode=["SAME", "VALID"]),
        **in_each_way(resized, function=_RESIZES, half_pixel_centers=[False, True]),
        "bilinear to any size": lambda x: resized(x, _RESIZES[0]),
        "nearest to any size": lambda x: resized(x, _RESIZES[1]),
        "bilinear by corners": lambda x: resized(x, _RESIZES[0], align_corners=True),
        "nearest by corners": lambda x: resized(x, _RESIZES[1], align_corners=True),
        **in_each_way(resized_by_factors, function=_RESIZES, half_pixel_centers=[False, True]),
        "repeat": lambda x: tf.repeat(tf.repeat(x, 2, 1), pick([2, 3]), 2),
        **in_each_way(padded, mode=["CONSTANT", "REFLECT", "SYMMETRIC"]),
        "pad and conv": lambda x: conv(padded(x), padding=padding()),
        "lrn": lambda x: tf.nn.lrn(x, 2, 1.0, 0.1, 0.75),
        **in_each_way(gated, function=[tf.multiply, tf.add, lambda x, gate: gate * x]),
        "map": lambda x: x * tf.sigmoid(conv(x, 1)),
        **in_each_way(reduced, axes=[[1, 2], [3]], keepdims=[True, False], function=_REDUCTIONS),
        "channel pool": lambda x: tf.concat([x, reduced(x, [-1], True)], 3),
        "squeeze": lambda x: tf.squeeze(tf.reduce_mean(x, [1, 2], True), [1, 2]),
        "crop of any size": lambda x: pick([x[:, :5, 1:], x[:, 2:100, :, :-1]]),
        "permute": lambda x: tf.transpose(x, [0, 2, 1, 3]),
        "through nchw": through_nchw,
        "flatten": flattened,
        "to a matrix": lambda x: reshaped(x, math.prod(x.shape[1:])),
        "to a sequence": lambda x: reshaped(x, x.shape[1] * x.shape[2], x.shape[3]),
        "to another image": lambda x: reshaped(x, x.shape[2], x.shape[1], x.shape[3]),
    },
    3: {
        "conv1d": conv1d,
        "pool1d": lambda x: tf.nn.max_pool1d(x, 2, 2, padding()),
        "over time": lambda x: reduced(x, [1], False),
        "first steps of any size": lambda x: pick([x[:, :5], x[:, 2:100, 1:]]),
        "swap": lambda x: tf.transpose(x, [0, 2, 1]),
        "pad time": lambda x: tf.pad(x, [[0, 0], [2, 0], [0, 0]]),
        "flatten a sequence": flattened,
    },
    2: {
        "matmul": lambda x: biased(dense(x)),
        "dense residual": lambda x: x + dense(x, x.shape[-1]),
        "transposed kernel": lambda x: tf.matmul(
            x, values(pick([x.shape[-1], 20]), x.shape[-1]), transpose_b=True
        ),
        "reshaped softmax": lambda x: tf.reshape(
            tf.nn.softmax(tf.reshape(x, [-1, x.shape[-1]])), tf.shape(x)
        ),
        "to an image": lambda x: conv(
            reshaped(dense(x, 120), *pick([(3, 5, 8), (10, 12, 1), (1, 1, 120), (1, 15, 8)]))
        ),
        "to rows": lambda x: reshaped(dense(x, 48), 6, 8),
    },
}
INPUTS = {4: [(8, 10, 16), (9, 7, 6)], 3: [(12, 16)], 2: [(40,)]}


def compose(rank, names):
    """The named blocks in a row, or for None a random one. Gives the graph and its input shape."""
    shape, batch = pick(INPUTS[rank]), pick([None, None, 1])
    with tf.Graph().as_default() as graph:
        x = v1.placeholder(tf.float32, [batch, *shape], "x")
        first = {4: conv, 3: tf.tanh, 2: dense}[rank]
        x = first(x) if names[0] or pick([True, False]) else x
        keeps_image = True
        for name in names:
            blocks = (
                ON_RANK[x.shape.rank]
                if name is None and random.random() < 0.55
                else ON_ANY | ON_RANK[x.shape.rank]
            )
            with tf.name_scope("block"):
                x = blocks[name or pick([*blocks])](x)
            keeps_image &= x.shape.rank == 4
            if None in x.shape[1:] or not 1 < math.prod(x.shape[1:]) < 30_000 or x.shape[-1] < 2:
                raise ValueError("a size is unknown, or too small or too large to test with")
        tf.identity(x, "y")
    graph_def = v1.graph_util.extract_sub_graph(graph.as_graph_def(), ["y"])
    is_open = "by_factors" in names[0] if names[0] else random.random() < 0.4
    if (rank == 4 and keeps_image and is_open) or "of any size" in (names[0] or ""):
        for size in graph_def.node[0].attr["shape"].shape.dim[1:-1]:
            size.size = -1
    return graph_def, (batch or 3, *shape)


def examples(seed, each=1, compositions=0):
    """Every block alone on each rank that it takes, and then random rows of blocks."""
    random.seed(seed)
    recipes = [(rank, [name]) for rank in ON_RANK for name in ON_ANY | ON_RANK[rank]] * each
    recipes += [(pick([4, 4, 4, 3, 2]), [None] * pick([2, 3, 4])) for _ in range(compositions)]
    for rank, names in recipes:
        for _ in range(10):
            try:
                yield (f"{names[0]} on rank {rank}", *compose(rank, names))
                break
            except ValueError:  # the sizes that were drawn do not fit
                continue

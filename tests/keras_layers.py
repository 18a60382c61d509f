"""Ordinary Keras layers with random settings, for Keras 3 or Keras 2, and models made of them."""

import random

import numpy as np

pick = random.choice


def blocks_of(layers):
    """By the rank of their input."""
    L = layers

    def padding():
        return pick(["same", "valid"])

    def conv(x, filters=None, **options):
        options = {"kernel_size": pick([1, 2, 3, (3, 5)]), "padding": "same"} | options
        return L.Conv2D(filters or pick([8, 20]), **options)(x)

    def like(x):
        return L.Dense(x.shape[-1])(x) if len(x.shape) < 4 else conv(x, x.shape[-1])

    def squeeze_and_excite(x):
        if pick([True, False]):
            gate = L.Reshape((1, 1, -1))(
                L.Dense(x.shape[-1], "sigmoid")(L.GlobalAveragePooling2D()(x))
            )
        else:
            gate = conv(
                L.GlobalAveragePooling2D(keepdims=True)(x), x.shape[-1], activation="sigmoid"
            )
        return L.Multiply()(random.sample([x, gate], 2))

    def recurrent():
        kind, sequences = pick([L.LSTM, L.GRU]), pick([True, False])
        return kind(pick([8, 16]), return_sequences=sequences, use_bias=pick([True, True, False]))

    activations = [
        "elu",
        "gelu",
        "hard_sigmoid",
        "mish",
        "relu",
        "selu",
        "sigmoid",
        "softmax",
        "softplus",
        "swish",
        "tanh",
    ]
    merges = [L.Add, L.Average, L.Concatenate, L.Maximum, L.Minimum, L.Multiply, L.Subtract]
    on_any = {
        "activation": lambda x: L.Activation(pick(activations))(x),
        "relu": lambda x: pick([L.ReLU(6), L.ReLU(1.5), L.LeakyReLU(), L.ReLU(negative_slope=0.1)])(
            x
        ),
        "prelu": lambda x: L.PReLU(shared_axes=pick([None, [*range(1, len(x.shape) - 1)]]))(x),
        "batch norm": lambda x: L.BatchNormalization(scale=pick([True, False]))(x),
        "layer norm": lambda x: L.LayerNormalization()(x),
        "unit norm": lambda x: L.UnitNormalization()(x),
        "dense": lambda x: L.Dense(pick([12, 64]), pick([None, "relu"]), pick([True, False]))(x),
        "merge": lambda x: pick(merges)()(random.sample([x, like(x)], 2)),
        "rescale": lambda x: L.Dropout(0.2)(L.Rescaling(0.5, -0.1)(x)),
    }
    on_images = {
        "conv": lambda x: conv(
            x, strides=pick([1, 2, (1, 2)]), padding=padding(), use_bias=pick([True, False])
        ),
        "dilated": lambda x: conv(x, kernel_size=3, dilation_rate=pick([2, 3]), padding=padding()),
        "grouped": lambda x: conv(conv(x), 16, groups=pick([2, 4])),
        "depthwise": lambda x: L.DepthwiseConv2D(
            pick([3, 5]), pick([1, 2]), padding(), pick([1, 2])
        )(x),
        "separable": lambda x: L.SeparableConv2D(
            24, 3, dilation_rate=pick([1, 2]), padding=padding()
        )(x),
        "transposed": lambda x: L.Conv2DTranspose(12, pick([2, 3, 4]), pick([1, 2, 2]), padding())(
            x
        ),
        "upsampling": lambda x: L.UpSampling2D(
            pick([2, 3, (1, 2)]), interpolation=pick(["nearest", "bilinear"])
        )(x),
        "pooling": lambda x: pick([L.MaxPool2D, L.AveragePooling2D])(
            pick([2, 3]), pick([1, 2]), padding()
        )(x),
        "global pooling": lambda x: pick([L.GlobalAveragePooling2D, L.GlobalMaxPool2D])()(x),
        "padding": lambda x: conv(
            L.ZeroPadding2D(pick([1, ((0, 1), (0, 1))]))(x), padding=padding()
        ),
        "cropping": lambda x: L.Cropping2D(pick([1, ((0, 2), (1, 0))]))(x),
        "permute": lambda x: L.Permute((2, 1, 3))(x),
        "squeeze and excite": squeeze_and_excite,
        "spatial attention": lambda x: L.Multiply()(
            random.sample([x, conv(x, 1, activation="sigmoid")], 2)
        ),
        "flatten": lambda x: L.Dense(16)(L.Flatten()(x)),
        "to a sequence": lambda x: L.Reshape((-1, x.shape[-1]))(x),
    }
    on_sequences = {
        "conv1d": lambda x: L.Conv1D(
            24, pick([2, 3]), pick([1, 2]), pick(["same", "valid", "causal"])
        )(x),
        "pool1d": lambda x: pick([L.MaxPool1D, L.AveragePooling1D])(2, padding=padding())(x),
        "global pool1d": lambda x: pick([L.GlobalAveragePooling1D, L.GlobalMaxPool1D])()(x),
        "recurrent": lambda x: recurrent()(x),
        "bidirectional": lambda x: L.Bidirectional(recurrent())(x),
        "attention": lambda x: L.MultiHeadAttention(pick([1, 2, 4]), 8)(x, x),
        "flatten1d": lambda x: L.Dense(16)(L.Flatten()(x)),
    }
    on_vectors = {
        "to an image": lambda x: conv(
            L.Reshape(pick([(3, 4, 6), (8, 9, 1), (1, 1, 72)]))(L.Dense(72)(x))
        ),
    }
    return {4: on_any | on_images, 3: on_any | on_sequences, 2: on_any | on_vectors}


INPUTS = {4: [(12, 12, 16), (9, 14, 3)], 3: [(10, 16), (15, 6)], 2: [(40,)]}
ONLY_AS_ONNX = {"recurrent", "bidirectional", "attention"}


def compose(keras, rank, names):
    """The named blocks in a row, or for None a random one. Also gives the names that were used."""
    blocks, used = blocks_of(keras.layers), []
    x = start = keras.Input(pick(INPUTS[rank]), name="x")
    for name in names:
        used.append(name or pick([*blocks[len(x.shape)]]))
        x = blocks[len(x.shape)][used[-1]](x)
        if not 1 < np.prod(x.shape[1:]) < 30_000:
            raise ValueError("too small or too large to test with")
    model, rng = keras.Model(start, x), np.random.default_rng(random.getrandbits(32))
    for weight in model.weights:
        is_kernel = "kernel" in weight.name
        scale = np.sqrt(np.prod(weight.shape[:-1]))
        weight.assign(
            rng.normal(size=weight.shape) / scale
            if is_kernel
            else rng.uniform(0.2, 0.9, weight.shape)
        )
    return model, used


def examples(keras, seed, each=1, compositions=0):
    random.seed(seed)
    recipes = [
        (rank, [name]) for rank, named in blocks_of(keras.layers).items() for name in named
    ] * each
    recipes += [(pick([4, 4, 4, 3, 3, 2]), [None] * pick([2, 3, 5])) for _ in range(compositions)]
    for rank, names in recipes:
        for _ in range(10):
            try:
                yield compose(keras, rank, names)
                break
            except ValueError:  # the sizes that were drawn do not fit
                continue

"""Small Keras models, for Keras 3 and tf-keras alike."""

import numpy as np

from tests.checkpoint.stock import assert_identical, normal

INPUTS = normal(4, 3)


def sequential(keras, dtype="float32", *, built=True):
    layers = [
        keras.layers.Dense(5, dtype=dtype, name="first"),
        keras.layers.BatchNormalization(dtype=dtype, name="norm"),
        keras.layers.Dense(2, dtype=dtype, name="last"),
    ]
    return keras.Sequential([keras.Input((3,)), *layers] if built else layers, name="net")


def trained(keras, optimizer="adam"):
    model = sequential(keras)
    model.compile(optimizer, "mse")
    model.train_on_batch(INPUTS, normal(4, 2))
    return model


def assert_rounded(variables, originals):
    """Each variable holds its original's value, rounded to its own type."""
    assert originals
    for variable, original in zip(variables, originals, strict=True):
        actual = np.asarray(variable.numpy())
        assert_identical(actual, np.asarray(original.numpy()).astype(actual.dtype))

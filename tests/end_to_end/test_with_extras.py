"""The jobs that need TensorFlow and tf2onnx. `make oldest` runs these at the lower bounds."""

import importlib

import numpy as np
import pytest

from graphhalf import ShrinkOptions, shrink
from tests.conftest import DIGIT_IMAGES, DIGITS
from tests.graphs import error, noise, run_tensorflow
from tests.onnx.models import outputs


@pytest.mark.parametrize("slim", [False, True])
def test_a_frozen_graph_converts_to_onnx(tmp_path, slim):
    shrink(DIGITS, small := tmp_path / "small.onnx", ShrinkOptions(slim=slim, verify=True))
    images = np.load(DIGIT_IMAGES)[:4].astype("f4")
    (got,) = outputs(small, image=images.transpose(0, 3, 1, 2))
    assert error(run_tensorflow(DIGITS, None, "scores", image=images), got) < 1e-3


@pytest.mark.parametrize(("package", "name"), [("keras", "model.keras"), ("tf_keras", "model.h5")])
def test_a_keras_file_is_frozen_and_converted(tmp_path, package, name):
    keras = importlib.import_module(package)
    x = keras.Input((6, 6, 8), name="x")
    y = keras.layers.BatchNormalization()(keras.layers.Conv2D(16, 3)(x))
    model = keras.Model(x, keras.layers.Dense(10)(keras.layers.Flatten()(y)))
    model.save(str(tmp_path / name))
    result = shrink(tmp_path / name, small := tmp_path / "small.onnx", ShrinkOptions(slim=True))
    images = noise(2, 6, 6, 8)
    (got,) = outputs(small, x=images.transpose(0, 3, 1, 2))
    assert error(np.asarray(model(images)), got) < 2e-3
    assert result.bytes_after < 0.6 * result.bytes_before

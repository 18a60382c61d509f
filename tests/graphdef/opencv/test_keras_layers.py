"""Ordinary Keras layers, alone and in random rows, in every format and release, against Keras."""

from pathlib import Path

import cv2
import keras
import numpy as np
import pytest
import tf_keras

from graphhalf import ShrinkOptions, shrink
from tests import keras_layers
from tests.graphs import error, noise
from tests.releases import PYTHONS, Case, verdicts

VARIANTS = [
    (".onnx", {"dtype": "float16"}),
    (".pb", {"dtype": "uint8"}),
    (".pb", {"dtype": "float16", "standalone": True}),
    (".onnx", {"dtype": "uint8"}),
    (".pb", {"dtype": "float16"}),
    (".pb", {"dtype": "uint8", "standalone": True}),
]
CHECKED = VARIANTS[1], VARIANTS[3]
EXPECTED = {".pb": ("4.5", "4.10", "4.14", "5.0"), ".onnx": ("4.10", "4.14", "5.0", "5.1")}


def is_recurrent(path):
    """OpenCV 4 runs such a layer on a batch of one only, and a check tries a second size."""
    return "recurrent" in path.name or "bidirectional" in path.name


def shrunk(model, source, variants, shape):
    """Results and their cases."""
    model.save(source)
    y = np.array(model(x := noise(3, *shape)))
    for number, (suffix, options) in enumerate(variants):
        no_verify = (suffix, options) not in CHECKED or is_recurrent(source)
        settings = ShrinkOptions(**options, no_verify=no_verify)
        result = shrink(source, f"{source}.{number}{suffix}", settings)
        assert no_verify or result.opencv_releases == ("4.14",), (source, result.opencv)
        tolerance = 0.06 if options.get("dtype") == "uint8" else 0.01
        yield result, Case(Path(result.output), result.text_graph, x, y, tolerance)


def assert_right(pairs):
    faults = []
    for (result, case), got in zip(pairs, verdicts([case for _, case in pairs]), strict=True):
        is_limited = any("a batch of one only" in note for note in result.notes)
        failing = [each.release for each in result.opencv if each.state == "failing"]
        for release in PYTHONS.keys() & EXPECTED[case.model.suffix]:
            needs_one = is_limited or (is_recurrent(case.model) and release.startswith("4"))
            is_right = got[release] == "y" or (got[release] == "1" and needs_one)
            if not is_right or release in failing:
                faults.append((case.model.name, release, got[release]))
    assert faults == []


@pytest.mark.parametrize(("library", "suffix", "seed"), [(keras, ".keras", 0), (tf_keras, "", 1)])
def test_every_layer_is_right(tmp_path, library, suffix, seed):
    pairs = []
    for number, (model, used) in enumerate(keras_layers.examples(library, seed, compositions=12)):
        variants = VARIANTS[number % 2 * 3 :][: 1 if keras_layers.ONLY_AS_ONNX & {*used} else 3]
        extremes = library.layers.Maximum, library.layers.Minimum  # only a text graph holds them
        if any(isinstance(layer, extremes) for layer in model.layers):
            variants = [variant for variant in variants if "standalone" not in variant[1]]
        source = tmp_path / f"{number} {'+'.join(used)}{suffix}"
        pairs += shrunk(model, source, variants, model.input_shape[1:])
        library.backend.clear_session()
    assert_right(pairs)


def u_net(x):
    high = keras.layers.Conv2D(8, 1)(x)
    low = keras.layers.Conv2D(8, 1)(keras.layers.MaxPool2D()(high))
    joined = keras.layers.Concatenate()([high, keras.layers.UpSampling2D()(low)])
    return keras.layers.Conv2D(3, 1, activation="softmax")(joined)


def transposed_u_net(x):
    layers = keras.layers
    high = layers.Conv2D(8, 1)(x)
    middle = layers.Conv2D(8, 1)(layers.MaxPool2D()(high))
    up = layers.Conv2DTranspose(16, 3, 2, "same")(layers.MaxPool2D()(middle))
    joined = layers.Concatenate()([middle, up])
    joined = layers.Concatenate()([high, layers.Conv2DTranspose(8, 2, 2)(joined)])
    return layers.Conv2D(3, 1)(joined)


def classifier(x):
    return keras.layers.Dense(9)(
        keras.layers.GlobalAveragePooling2D()(keras.layers.Conv2D(8, 3)(x))
    )


@pytest.mark.parametrize("function", [u_net, transposed_u_net, classifier])
def test_a_net_for_images_of_any_size(tmp_path, function):
    model = keras.Model(x := keras.Input((None, None, 3)), function(x))
    assert_right([*shrunk(model, tmp_path / "model.keras", VARIANTS, (12, 16, 3))])


def hard_layers(x):
    layers = keras.layers
    x = layers.GroupNormalization(4)(layers.Conv2D(16, 3)(x))
    x = layers.Activation("softplus")(layers.Rescaling(100)(x))
    row = layers.DepthwiseConv2D(3, padding="same")(layers.AveragePooling2D((4, 1))(x))
    sequence = layers.Reshape((-1, 16))(row)
    return layers.Conv1D(16, 2, padding="causal", dilation_rate=2)(sequence)


def test_group_norms_causal_convolutions_and_overflows(tmp_path):
    model = keras.Model(x := keras.Input((6, 9, 3)), hard_layers(x))
    assert_right([*shrunk(model, tmp_path / "model.keras", VARIANTS, (6, 9, 3))])


@pytest.mark.parametrize("suffix", [".pb", ".onnx"])
def test_the_summary_says_how_to_read_an_image_output(tmp_path, suffix):
    model = keras.Model(x := keras.Input((4, 6, 2)), keras.layers.Conv2D(5, 1)(x))
    result = shrink(model, tmp_path / f"small{suffix}")
    (note,) = [note for note in result.notes if "mage outputs" in note]
    exec(result.opencv_line, names := {"cv2": cv2})
    names["net"].setInput((image := noise(1, 4, 6, 2)).transpose(0, 3, 1, 2))
    got = names["net"].forward()
    assert (
        error(np.array(model(image)), got.transpose(0, 2, 3, 1) if "as NCHW" in note else got)
        < 1e-2
    )

"""A Keras model and samples that are no files."""

import tracemalloc

import cv2
import keras
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from graphhalf.runtimes import opencv
from tests.conftest import DIGIT_IMAGES, DIGITS
from tests.graphs import build, conv, error, noise, placeholder, run_opencv, save

IMAGES = np.load(DIGIT_IMAGES)[:6]


@pytest.mark.parametrize("module", ["keras", "tf_keras"])
def test_a_keras_model_is_shrunk_and_left_as_it_was(tmp_path, module):
    k = pytest.importorskip(module)
    layers = [k.layers.Conv2D(16, 3), k.layers.BatchNormalization(), k.layers.Dropout(0.5)]
    model, x = k.Sequential([k.Input((8, 8, 3)), *layers]), noise(4, 8, 8, 3)
    expected = np.array(model(x))
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(verify=True, samples=x))
    assert result.input_format == "Keras model" and result.verification.samples == 4
    assert error(expected, run_opencv(result.output, x, result.text_graph)) < 1e-3
    np.testing.assert_array_equal(model(x), expected)


def test_a_subclass_needs_the_shape_of_its_input(tmp_path):
    class Dense(keras.Model):
        def build(self, shape):
            self.dense = keras.layers.Dense(64)

        def call(self, x):
            return self.dense(x)

    expected = (model := Dense())(x := noise(2, 32))
    with pytest.raises(InputError, match="give the shape of its one input"):
        shrink(model, tmp_path / "small.pb")
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(input_shapes={"": [2, 32]}))
    assert error(expected, run_opencv(result.output, x, result.text_graph)) < 1e-3


@pytest.mark.parametrize(
    "make",
    [
        lambda: IMAGES,
        lambda: list(IMAGES),
        lambda: [IMAGES[:2], IMAGES[2:]],
        lambda: {"image": IMAGES},
        lambda: ({"image:0": image[None]} for image in IMAGES),
        lambda: tf.data.Dataset.from_tensor_slices(IMAGES).batch(4),
    ],
)
def test_samples_in_any_form_give_what_a_file_gives(tmp_path, make):
    np.save(file := tmp_path / "x.npy", IMAGES)
    options = ShrinkOptions(
        samples=make(), verify=True, runtimes="tensorflow", report=tmp_path / "r"
    )
    shrink(DIGITS, small := tmp_path / "small.pb", options)
    checks = (verify(DIGITS, small, x) for x in (options, VerifyOptions(samples=file)))
    given, read = (check.runtimes[0].outputs[0] for check in checks)
    assert given.relative_error == read.relative_error > 0


def test_samples_that_are_none_are_named():
    with pytest.raises(UsageError, match=r"samples takes .* but holds \(array"):
        VerifyOptions(samples=iter([(IMAGES, 1)]))
    with pytest.raises(UsageError, match="cannot be read as arrays"):
        VerifyOptions(samples={"image": [[1], [1, 2]]})
    with pytest.raises(InputError, match=r"samples\[1\] gives image the shape"):
        verify(DIGITS, DIGITS, VerifyOptions(samples=[IMAGES, noise(3, 3)]))


def test_labels_follow_the_order_of_arrays_and_files_alike(tmp_path):
    np.save(tmp_path / "rest.npy", IMAGES[2:])
    labels = tf.constant(np.load(DIGITS.with_name("digits_labels.npy"))[:6])
    options = VerifyOptions(samples=[IMAGES[:2], tmp_path / "rest.npy"], labels=labels)
    assert verify(DIGITS, DIGITS, options).runtimes[0].outputs[0].accuracy.before == 1


def test_no_sample_or_output_stays_in_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(opencv, "_INPUT_BYTES_AT_ONCE", 2**25)
    model = save(build(lambda: conv(placeholder(1, 256, 256, 3), "a", 3)), tmp_path / "model.pb")
    (photos := tmp_path / "photos").mkdir()
    for number in range(200):  # 157 MB as inputs, and as much for the outputs of each run
        cv2.imwrite(str(photos / f"{number}.png"), np.uint8(abs(noise(4, 4, 3, seed=number)) * 60))
    tracemalloc.start()
    result = verify(model, model, VerifyOptions(samples=photos))
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert result.samples == 200 and [c.status for c in result.runtimes] == ["passed"] * 2
    assert peak < 80e6


def test_a_spent_iterator_is_refused():
    samples = iter(IMAGES)
    assert verify(DIGITS, DIGITS, VerifyOptions(samples=samples)).samples == len(IMAGES)
    with pytest.raises(UsageError, match="gave nothing"):
        verify(DIGITS, DIGITS, VerifyOptions(samples=samples))


def test_an_image_too_large_to_decode_is_refused(tmp_path):
    (image := tmp_path / "huge.pgm").write_bytes(b"P5 100000 100000 255 ")
    with pytest.raises(InputError, match=r"huge\.pgm .* Remove it"):
        verify(DIGITS, DIGITS, VerifyOptions(samples=image))

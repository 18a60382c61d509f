"""Every sample is read in full, counted once, or named as skipped."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import RunError, ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from tests.graphs import build, const, noise, placeholder, save


@pytest.fixture
def within_budget(tmp_path):
    def layers():
        middle = tf.identity(placeholder(None, 40) @ const("a", 40, 64), "middle")
        return middle @ const("b", 64, 64)

    def run(values, name="x", **options):
        np.savez(samples := tmp_path / "batch.npz", **{name: values})
        options = ShrinkOptions(max_error=0.02, samples=samples, dry_run=True, **options)
        return shrink(save(build(layers), tmp_path / "model.pb"), None, options).verification

    return run


def test_a_batch_in_an_npz_is_that_many_samples(within_budget):
    result = within_budget(noise(32, 40))
    assert result.passed and result.samples > 1 and not result.warnings


def test_an_npz_whose_first_axis_is_time_is_one_sample(tmp_path):
    model = save(build(lambda: tf.cumsum(placeholder(None, 40))), tmp_path / "model.pb")
    np.savez(samples := tmp_path / "x.npz", x=noise(32, 40))
    assert verify(model, model, VerifyOptions(samples=samples, runtimes="tensorflow")).samples == 1


def test_a_budget_with_an_inner_input(within_budget):
    assert within_budget(noise(32, 64), "middle", inputs="middle").passed


def test_repeated_few_and_constant_samples_are_weak_evidence(within_budget):
    with pytest.raises(UsageError, match="2 different"):
        within_budget(noise(1, 40).repeat(32, 0))
    warnings = " ".join(within_budget(noise(4, 1).repeat(40, 1).repeat(8, 0)).warnings)
    assert "28 of the 32" in warnings and "too few" in warnings and "constant" in warnings


def test_every_image_is_read_or_named(tmp_path):
    model = save(build(lambda: placeholder(1, 4, 4, 3) + 0), tmp_path / "model.pb")
    clipped = save(build(lambda: tf.minimum(placeholder(1, 4, 4, 3), 255)), tmp_path / "clipped.pb")
    (folder := tmp_path / "photos").mkdir()
    (elsewhere := tmp_path / "elsewhere").mkdir()
    (folder / "linked").symlink_to(elsewhere)
    (elsewhere / "loop").symlink_to(folder)
    pixels = np.random.default_rng(0).integers(0, 2**16, (4, 4, 3), np.uint16)
    cv2.imwrite(str(elsewhere / "deep.png"), pixels)
    (folder / "photo.jfif").write_bytes(cv2.imencode(".png", pixels // 2)[1])
    (folder / "photo.heic").touch()
    result = verify(model, clipped, VerifyOptions(samples=folder, runtimes="tensorflow"))
    assert result.samples == 2 and "photo.heic" in result.warnings[0]
    assert result.runtimes[0].outputs[0].max_abs_error == pixels.max() - 255


def test_opencv_is_no_witness_for_an_original_that_gives_nan(tmp_path):
    model = save(
        build(lambda: tf.nn.relu(placeholder(1, 40) @ const("a", 40, 8))), tmp_path / "a.pb"
    )
    with pytest.raises(RunError, match="opencv: in tensorflow, the original's y is NaN"):
        verify(model, model, VerifyOptions(samples=np.full((1, 40), np.inf, np.float32)))

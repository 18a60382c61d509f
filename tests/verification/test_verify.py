import shlex
import subprocess
import sys

import cv2
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from tests.conftest import DIGIT_IMAGES, DIGITS
from tests.graphs import (
    build,
    conv,
    error,
    load,
    nodes_of,
    noise,
    placeholder,
    run_opencv,
    run_tensorflow,
    save,
    v1,
    weight,
)

IMAGES = np.load(DIGIT_IMAGES)[:12]


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    path = tmp_path_factory.mktemp("small") / "digits.pb"
    shrink(DIGITS, path)
    np.save(path.with_name("samples.npy"), IMAGES)
    return path


def pair(folder, model, **options):
    original = save(build(model), folder / "model.pb")
    shrink(original, folder / "small.pb", ShrinkOptions(**options))
    return original, folder / "small.pb"


def statuses(result):
    return {check.runtime: check.status for check in result.runtimes}


def test_figures_agree_with_running_the_models_by_hand(small):
    result = verify(DIGITS, small, VerifyOptions(samples=small.with_name("samples.npy")))
    assert statuses(result) == {"tensorflow": "passed", "opencv": "passed"} and not result.warnings
    runs = [
        [run_tensorflow(model, None, "scores", image=IMAGES) for model in (DIGITS, small)],
        [run_opencv(DIGITS, IMAGES), run_opencv(small, IMAGES, small.with_suffix(".pbtxt"))],
    ]
    for check, (before, after) in zip(result.runtimes, runs, strict=True):
        (output,) = check.outputs
        assert output.relative_error == pytest.approx(error(before, after), rel=0.02)
        assert output.max_abs_error == pytest.approx(np.abs(before - after).max(), rel=0.02)
        assert (output.name, output.top1_agreement) == ("scores", 1.0)


def test_a_classifier_needs_no_flags_and_the_terminal_gets_no_noise(small):
    command = [sys.executable, "-m", "graphhalf", "verify", DIGITS, small]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and done.stdout.startswith("Check passed")
    assert (
        done.stderr
        == "warning: Random input is weak evidence, either way. Give real inputs with --samples.\n"
    )


@pytest.mark.parametrize("runtime", ["tensorflow", "opencv"])
@pytest.mark.parametrize("dtype", ["float16", "uint8"])
def test_a_reversed_kernel_fails_and_is_blamed(cli, tmp_path, runtime, dtype):
    damaged = load(DIGITS)
    tensor = nodes_of(damaged)["hidden/kernel"].attr["value"].tensor
    tensor.tensor_content = np.frombuffer(tensor.tensor_content, "f4")[::-1].tobytes()
    shrink(save(damaged, tmp_path / "bad.pb"), tmp_path / "small.pb", ShrinkOptions(dtype=dtype))
    outcome = cli("verify", DIGITS, tmp_path / "small.pb", "--runtime", runtime)
    assert outcome.code == 1
    assert outcome.out.splitlines()[-1].strip() == "--keep hidden/kernel"


def test_a_failed_check_leaves_the_good_output_and_its_advice_works(cli, tmp_path):
    def model():
        x, large = placeholder(1, 64), noise(64, 64) * 1000
        difference = x @ weight("a", values=large + noise(64, 64, seed=1)) - x @ weight(
            "b", values=large
        )
        return difference @ weight("harmless", 64, 64)

    output, report = tmp_path / "small.pb", tmp_path / "report.html"
    output.write_bytes(b"good")
    flags = ["--input", save(build(model), tmp_path / "model.pb"), "--output", output, "--verify"]
    outcome = cli(*flags, "--report", report)
    assert outcome.code == 1 and output.read_bytes() == b"good" and "FAILED" in report.read_text()
    assert len(list(tmp_path.iterdir())) == 3
    advice = shlex.split(outcome.out.splitlines()[-1])
    assert sorted(advice) == ["--keep", "a", "b"] and cli(*flags, *advice).code == 0


@pytest.mark.parametrize(
    ("spoil", "problem"),
    [
        (lambda y: y / 0, "NaN or infinity"),
        (lambda y: y * np.nan, "NaN or infinity"),
        (lambda y: y[:, :3], "shape changed from 1x4 to 1x3"),
        (lambda y: y * 1.021, "above 2%"),
    ],
)
def test_what_counts_as_a_failure(tmp_path, spoil, problem):
    original = save(build(lambda: placeholder(1, 4) * 2), tmp_path / "model.pb")
    spoiled = save(build(lambda: spoil(placeholder(1, 4) * 2)), tmp_path / "small.pb")
    result = verify(original, spoiled, VerifyOptions(runtimes="tensorflow"))
    assert not result.passed and problem in result.runtimes[0].outputs[0].problem


def test_a_runtime_that_cannot_run_the_original_is_skipped_with_the_reason(tmp_path):
    models = pair(tmp_path, lambda: tf.math.lgamma(placeholder(1, 8) @ weight("w", 8, 64)))
    result = verify(*models)
    assert result.passed and statuses(result) == {"tensorflow": "passed", "opencv": "skipped"}
    assert "cannot run" in result.runtimes[1].problem
    (release,) = (each for each in result.opencv if each.version)
    assert release.state == "failing" and ".onnx" in release.remedy
    assert not verify(*models, VerifyOptions(runtimes="opencv")).passed


def test_if_no_runtime_can_run_it_that_is_not_a_pass(cli, tmp_path):
    graph_def = load(DIGITS)
    nodes_of(graph_def)["scores"].op = "Homemade"
    model = save(graph_def, tmp_path / "model.pb")
    outcome = cli("verify", model, model)
    assert outcome.code == 2 and "No runtime could run" in outcome.err


def test_a_crash_of_opencv_becomes_a_message(cli, small, tmp_path):
    python = tmp_path / "python"
    python.write_text("#!/bin/sh\nkill -SEGV $$\n")
    python.chmod(0o755)
    outcome = cli("verify", DIGITS, small, "--opencv-python", python)
    assert outcome.code == 2 and "OpenCV crashed (Segmentation fault" in outcome.err


def test_opencv_5_1_is_explained(cli, small, opencv51):
    outcome = cli("verify", DIGITS, small, "--runtime", "opencv", "--opencv-python", opencv51)
    assert outcome.code == 1 and "reads no .pb" in outcome.out and ".onnx" in outcome.out


def test_several_inputs_and_outputs_from_npz_files(tmp_path):
    def model():
        left = conv(placeholder(1, 6, 6, 16, name="left"), "a", 8)
        right = conv(placeholder(1, 6, 6, 4, name="right"), "b", 8)
        tf.nn.bias_add(conv(tf.tanh(left), "c", 8), weight("bias", 8), name="side")
        return left - right

    models = pair(tmp_path, model)
    (folder := tmp_path / "feeds [1]").mkdir()
    for seed in range(3):
        feed = {"right:0": noise(1, 6, 6, 4, seed=seed), "left": noise(6, 6, 16, seed=seed)}
        np.savez(folder / f"{seed}.npz", **feed)
    in_tensorflow, in_opencv = verify(*models, VerifyOptions(samples=folder)).runtimes
    assert [output.name for output in in_opencv.outputs] == ["side", "y"]
    for first, second in zip(in_tensorflow.outputs, in_opencv.outputs, strict=True):
        assert first.relative_error == pytest.approx(second.relative_error, rel=0.02)


def test_images_are_prepared_as_blob_from_image_does(cli, tmp_path):
    models = pair(tmp_path, lambda: tf.tanh(conv(placeholder(None, 6, 10, 3), "a", 16)))
    image = np.random.default_rng(0).integers(0, 256, (20, 30, 3), dtype=np.uint8)
    cv2.imencode(".png", image)[1].tofile(tmp_path / "é [1].png")
    flags = ["--samples", tmp_path, "--scale", "1/128", "--mean", "90,110,200", "--swap-rb"]
    got = cli("verify", *models, *flags, "--json").json["runtimes"][0]["outputs"][0]
    blob = cv2.dnn.blobFromImage(image, 1 / 128, (10, 6), (90, 110, 200), swapRB=True)
    expected = error(*(run_tensorflow(model, blob.transpose(0, 2, 3, 1)) for model in models))
    assert got["relative_error"] == pytest.approx(expected, rel=0.01)


@pytest.mark.parametrize(
    ("write", "message"),
    [
        (lambda path: np.savez(path / "a.npz", imag=IMAGES), "Did you mean image"),
        (lambda path: np.save(path / "a.npy", IMAGES.transpose(0, 3, 1, 2)), "takes ?x8x8x1"),
        (lambda path: np.save(path / "a.npy", np.array([{}])), "plain arrays"),
        (lambda path: (path / "a.npz").write_bytes(b"PK\3\4 cut short"), "not a NumPy file"),
        (lambda path: (path / "a.jpg").write_text("<html>"), "not an image"),
        (lambda path: None, "holds no images"),
    ],
)
def test_bad_samples_are_named(cli, small, tmp_path, write, message):
    write(tmp_path)
    outcome = cli("verify", DIGITS, small, "--samples", tmp_path)
    assert outcome.code == 2 and message in outcome.err


def test_what_cannot_be_guessed_names_the_flag(tmp_path):
    models = pair(tmp_path, lambda: v1.placeholder(tf.float32, name="x") @ weight("w", 8, 64))
    with pytest.raises(UsageError, match="--input-shape x="):
        verify(*models)
    options = VerifyOptions(input_shapes={"": (5, 8)}, runtimes="tensorflow")
    assert verify(*models, options).passed

    def reads_text():
        return tf.strings.to_number(placeholder(1, 8, dtype=tf.string)) @ weight("w", 8, 64)

    with pytest.raises(UsageError, match=r"x \(string\) .* --samples"):
        verify(*pair(tmp_path, reads_text))


def test_an_inner_node_can_be_the_input(small):
    options = VerifyOptions(inputs="Relu_1", input_shapes={"Relu_1": (1, 8, 8, 32)})
    assert statuses(verify(DIGITS, small, options)) == {"tensorflow": "passed", "opencv": "skipped"}


@pytest.mark.parametrize(
    ("end", "warning"),
    [(lambda y: y * 0 + 1, "does not depend on the input"), (lambda y: y[y > 1e9], "is empty")],
)
def test_an_output_that_proves_nothing_gets_a_warning(tmp_path, end, warning):
    models = pair(tmp_path, lambda: end(placeholder(1, 8) @ weight("w", 8, 64)))
    assert warning in " ".join(verify(*models, VerifyOptions(runtimes="tensorflow")).warnings)


def detector(tilt=0.0):
    heads = tf.reshape(conv(placeholder(1, 4, 4, 16), "head", 4), [-1, 4], name="raw")
    boxes = tf.concat([heads[:, :2], heads[:, :2] + 0.001], 1)
    return tf.gather(boxes, v1.image.non_max_suppression(boxes, 1 + tilt * tf.range(16.0), 16))


def test_a_detector_is_compared_before_suppression_or_in_any_order(tmp_path):
    original = save(build(detector), tmp_path / "model.pb")
    reordered = save(build(lambda: detector(tilt=1e-6)), tmp_path / "small.pb")
    x = noise(1, 4, 4, 16)
    assert error(run_tensorflow(original, x), run_tensorflow(reordered, x)) > 0.5

    guessed = verify(original, reordered, VerifyOptions(runtimes="tensorflow"))
    assert [output.name for output in guessed.runtimes[0].outputs] == ["raw"]
    assert verify(original, reordered, VerifyOptions(runtimes="tensorflow", outputs="y")).passed


@pytest.mark.parametrize("dtype", ["float16", "bfloat16", "uint8"])
def test_a_large_graph_whose_constants_are_fed_gives_the_same_figures(tmp_path, monkeypatch, dtype):
    shrink(DIGITS, small := tmp_path / "small.pb", ShrinkOptions(dtype=dtype))
    options = VerifyOptions(runtimes="tensorflow")
    usual = verify(DIGITS, small, options).runtimes[0].outputs[0].relative_error
    monkeypatch.setattr("graphhalf.runtimes.tensorflow._LARGE_GRAPH_BYTES", 0)
    monkeypatch.setattr("graphhalf.runtimes.tensorflow._LARGE_CONSTANT_BYTES", 1000)
    fed = verify(DIGITS, small, options).runtimes[0].outputs[0].relative_error
    assert fed == pytest.approx(usual, rel=0.02) and fed > 0


def test_a_wide_tolerance_does_not_hide_that_opencv_misreads(tmp_path):
    def model():
        return conv(placeholder(1, 9, 9, 3), "a", 8, dilations=2)  # OpenCV ignores the attribute

    path = save(build(model), tmp_path / "model.pb")
    result = verify(path, path, VerifyOptions(tolerance=100, runtimes="opencv"))
    assert not result.passed and "miscomputes" in result.runtimes[0].problem

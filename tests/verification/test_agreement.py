"""Agreement for each pixel, and the preprocessing that is printed."""

import cv2
import numpy as np
import pytest
import tensorflow as tf

from graphhalf import InputError, ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from tests.graphs import build, conv, error, noise, placeholder, run_tensorflow, save, weight

X = noise(4, 12, 10, 3)
HEADS = {
    "softmax": (lambda x: tf.nn.softmax(conv(x, "head", 5)), lambda y: y.argmax(-1)),
    "bare scores": (lambda x: conv(x, "head", 5), lambda y: y.argmax(-1)),
    "one mask": (lambda x: tf.sigmoid(conv(x, "head", 1)), lambda y: y > 0.5),
    "an image": (lambda x: conv(x, "head", 3), None),
}


@pytest.mark.parametrize("head", HEADS)
def test_a_segmenter_agrees_pixel_by_pixel(tmp_path, head):
    layer, pick = HEADS[head]

    def model(name):
        graph_def = build(lambda: layer(conv(placeholder(None, 12, 10, 3), name, 8)))
        return save(graph_def, tmp_path / f"{name}.pb")

    models = model("one"), model("other")
    result = verify(*models, VerifyOptions(samples=X, tolerance=9, runtimes="tensorflow"))
    (output,) = result.runtimes[0].outputs
    if pick is None:
        assert output.agreement is None
        return
    before, after = (pick(run_tensorflow(each, X)) for each in models)
    masks = [(before == each, after == each) for each in np.unique(before)]
    mean_iou = np.mean([np.sum(old & new) / np.sum(old | new) for old, new in masks])
    assert output.agreement == pytest.approx(mean_iou) and output.top1_agreement is None
    assert not verify(*models, VerifyOptions(samples=X, tolerance=9, min_agreement=0.9)).passed


def test_a_limit_that_cannot_be_measured_is_refused(tmp_path):
    model = save(build(lambda: placeholder(None, 4) @ weight("w", 4, 1)), tmp_path / "model.pb")
    with pytest.raises(UsageError, match="--min-agreement needs class scores"):
        verify(model, model, VerifyOptions(samples=noise(4, 4), min_agreement=0.9))


@pytest.mark.parametrize(("channels", "suffix"), [(3, ".pb"), (3, ".onnx"), (1, ".pb")])
def test_the_printed_lines_give_the_original_numbers(cli, tmp_path, channels, suffix):
    model = save(build(lambda: conv(placeholder(None, 6, 8, channels), "a", 32)), tmp_path / "m.pb")
    photo = np.random.default_rng(0).integers(0, 256, (6, 20, channels), np.uint8)
    cv2.imwrite(path := str(tmp_path / "photo.png"), photo)
    mean, std = np.float32([[120, 110, 100], [0.2, 0.3, 0.4]])[:, :channels]
    flags = ["--scale", "1/255", "--mean", *mean, "--std", *std, "--swap-rb", "--crop"]
    words = [
        "--input",
        model,
        "--output",
        tmp_path / f"small{suffix}",
        "--verify",
        "--samples",
        path,
    ]
    printed = cli(*words, *flags).out
    exec(printed[printed.index("blob = ") :], names := {"cv2": cv2, "np": np, "path": path})

    x = ((photo[None, :, 6:14, ::-1] - mean) / 255 / std).astype(np.float32)
    names["net"].setInput(names["blob"])
    got, expected = names["net"].forward(), run_tensorflow(model, x)
    assert error(expected, got if got.shape == expected.shape else np.moveaxis(got, 1, -1)) < 2e-3
    by_hand = shrink(model, None, ShrinkOptions(verify=True, samples=x, dry_run=True)).verification
    by_flags = cli(*words[:2], "--dry-run", *words[4:], *flags, "--json").json["verification"]
    assert by_flags["runtimes"][0]["outputs"][0]["max_abs_error"] == pytest.approx(
        by_hand.runtimes[0].outputs[0].max_abs_error, rel=0.01
    )


@pytest.mark.parametrize("channels", [1, 3])
def test_the_printed_lines_keep_16_bits(tmp_path, channels):
    model = save(build(lambda: conv(placeholder(1, 6, 6, channels), "w", 32)), tmp_path / "m.pb")
    pixels = np.random.default_rng(0).integers(2**16, size=(6, 6, channels), dtype=np.uint16)
    cv2.imwrite(path := str(tmp_path / "deep.png"), pixels)
    options = {"verify": True, "scale": 1 / 65535}
    result = shrink(model, tmp_path / "small.pb", ShrinkOptions(samples=path, **options))
    lines = "\n".join([*result.preprocessing, result.opencv_line])
    exec(lines, names := {"cv2": cv2, "np": np, "path": path})
    names["net"].setInput(names["blob"])
    expected = run_tensorflow(model, pixels[None] / 65535)
    assert error(expected, np.moveaxis(names["net"].forward(), 1, -1)) < 1e-3

    cv2.imwrite(other := str(tmp_path / "shallow.png"), (pixels >> 8).astype(np.uint8))
    with pytest.raises(InputError, match=r"shallow\.png has uint8 pixels, .* uint16"):
        shrink(model, tmp_path / "small.pb", ShrinkOptions(samples=[path, other], **options))

"""Each task passes a sound model, fails a damaged one, and gives the figures found by hand."""

import cv2
import numpy as np
import pytest

from graphhalf import ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from graphhalf.metrics.channel_groups import channel_groups
from tests.graphs import noise
from tests.onnx.models import outputs, parsed, saved

X = np.random.default_rng(0).random((16, 3, 12, 10), np.float32)
VECTOR = "f = Flatten(x) c = Sub(f, half) v = MatMul(c, w)"
CONV = "c = Sub(x, half) v = Conv<kernel_shape=[3,3], pads=[1,1,1,1]>(c, w)"
MODELS = {
    "classify": ("[N,20]", f"{VECTOR} y = Softmax(v)", (360, 20)),
    "embed": ("[N,32]", f"{VECTOR} y = LpNormalization(v)", (360, 32)),
    "segment": ("[N,5,12,10]", f"{CONV} y = Softmax<axis=1>(v)", (5, 3, 3, 3)),
    "image": ("[N,3,12,10]", f"{CONV} y = Sigmoid(v)", (3, 3, 3, 3)),
}


def write(path, task, damage=0.0):
    shape, body, kernel = MODELS[task]
    w = (noise(*kernel) + damage * noise(*kernel, seed=1)).astype(np.float32)
    text = f"(float[N,3,12,10] x) => (float{shape} y) {{ {body} }}"
    return saved(path, parsed(text, w=w, half=np.float32(0.5)))


def compared(tmp_path, task, /, **options):
    """Returns the check of a damaged model, and both models' outputs."""
    models = write(tmp_path / "a.onnx", task), write(tmp_path / "b.onnx", task, damage=0.8)
    result = verify(*models, VerifyOptions(samples=X, runtimes="onnxruntime", **options))
    return result.runtimes[0].outputs[0], *(outputs(model, x=X)[0] for model in models)


@pytest.mark.parametrize("task", MODELS)
def test_a_sound_model_passes_and_a_damaged_one_fails(cli, tmp_path, task):
    np.save(samples := tmp_path / "x.npy", X)
    model, page = write(tmp_path / "model.onnx", task), tmp_path / "page.html"
    words = ["--input", model, "--output", tmp_path / "s.onnx", "--samples", samples]
    outcome = cli(*words, "--report", page)
    assert outcome.code == 0 and f"Task {task}, from " in outcome.out
    assert (
        ("<img" in page.read_text()) == ("photos" in outcome.out) == (task in ("segment", "image"))
    )
    assert "Task" not in cli(*words, "--task", "none").out

    output = compared(tmp_path, task)[0]
    assert not output.passed and output.task == task
    if task != "image":
        output = compared(tmp_path, task, tolerance=9, min_agreement=0.95)[0]
        assert output.problem == "the agreement is below 95%"


def test_the_mean_iou_counts_each_class_alike(tmp_path):
    output, *scores = compared(tmp_path, "segment")
    before, after = (each.argmax(1) for each in scores)
    ious = [
        ((before == n) & (after == n)).sum() / ((before == n) | (after == n)).sum()
        for n in range(5)
    ]
    assert output.agreement == pytest.approx(np.mean(ious))
    assert (output.masks.worst_class, output.masks.worst_iou) == (np.argmin(ious), min(ious))


def test_embeddings_are_judged_by_their_neighbours(tmp_path):
    output, before, after = compared(tmp_path, "embed")
    old, new = ((x @ x.T - 9 * np.eye(len(x))).argmax(1) for x in (before, after))
    cosines = (before * after).sum(1)
    assert output.agreement == np.mean(old == new)
    assert (output.cosines.mean, output.cosines.least) == pytest.approx(
        (cosines.mean(), cosines.min())
    )


def test_an_image_gets_its_psnr(tmp_path):
    output, before, after = compared(tmp_path, "image")
    assert output.psnr == pytest.approx(cv2.PSNR(before, after, 1)) and output.agreement is None


def test_a_stated_task_replaces_the_recognized_one_if_it_fits(tmp_path):
    assert compared(tmp_path, "classify", task="embed")[0].cosines
    assert compared(tmp_path, "embed", task="classify")[0].top1_agreement is not None
    assert compared(tmp_path, "image", task="segment")[0].masks.classes == 3
    with pytest.raises(UsageError, match="--task segment does not fit y"):
        compared(tmp_path, "classify", task="segment")
    with pytest.raises(UsageError, match="has no agreement"):
        VerifyOptions(task="image", min_agreement=0.9)


@pytest.mark.parametrize(
    "scales",
    [[1e5, 1], [300] * 4 + [1e-3] * 60, [100, 100, 0.5] * 17, [1] * 128 + [1e-3], [1e4, 1, 1e-4]],
)
def test_no_group_of_channels_can_be_ruined_unseen(tmp_path, scales):
    def model(name, factors):
        text = f"(float[N,32] x) => (float[N,{len(scales)}] y) {{ a = MatMul(x, w) y = Mul(a, s) }}"
        return saved(tmp_path / name, parsed(text, w=noise(32, len(scales)), s=np.float32(factors)))

    original, options = (
        model("a.onnx", scales),
        {"samples": noise(16, 32), "runtimes": "onnxruntime"},
    )
    assert shrink(original, None, ShrinkOptions(dry_run=True, **options)).verification.passed
    ruined = model("b.onnx", [0 if each == min(scales) else each for each in scales])
    (output,) = verify(original, ruined, VerifyOptions(**options)).runtimes[0].outputs
    assert output.relative_error < 0.01 and output.group_error == pytest.approx(1)
    assert not output.passed and output.worst_group in output.problem


@pytest.mark.parametrize("ending", ["Identity", "Relu", "Softmax"])
def test_channels_that_are_small_by_chance_form_no_group(tmp_path, ending):
    text = f"(float[N,32] x) => (float[N,512] y) {{ a = MatMul(x, w) y = {ending}(a) }}"
    model = saved(tmp_path / "model.onnx", parsed(text, w=noise(32, 512)))
    (output,) = verify(model, model, VerifyOptions(runtimes="onnxruntime")).runtimes[0].outputs
    assert output.group_error is None


def test_a_channel_that_only_just_passes_a_relu_forms_no_group():
    values = [np.float32([[1, 0, 2, 0, first]]) for first in (1e-3, 0, 0)]
    values[1] = values[1] * 2
    assert channel_groups(values) == []
    assert len(channel_groups([value + np.float32(1e-3) for value in values])) == 2

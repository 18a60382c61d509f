"""A detector is judged by the boxes that it keeps."""

import base64
import re

import cv2
import numpy as np
import pytest

from graphhalf import ShrinkOptions, UsageError, VerifyOptions, shrink, verify
from tests.graphs import noise, save
from tests.jobs.test_promises import detector as detector_with_opencvs_layers
from tests.metrics.detectors import HEADS, PHOTOS, detector
from tests.onnx.models import outputs, parsed, saved


def check(original, small, **options):
    options = {"samples": PHOTOS, "runtimes": "onnxruntime", **options}
    result = verify(original, small, VerifyOptions(**options))
    figures = result.runtimes[0].outputs
    return result, next((output for output in figures if output.task), figures[0])


@pytest.mark.parametrize("head", HEADS)
def test_a_sound_detector_passes_and_a_damaged_one_fails(tmp_path, head):
    model = saved(tmp_path / "model.onnx", detector(head))
    shrink(model, small := tmp_path / "small.onnx", ShrinkOptions(no_verify=True))
    result, output = check(model, small)
    assert result.passed and result.min_agreement == 0.95 and output.task == "detect"
    assert output.boxes.count > 100 and output.agreement > 0.99 and output.boxes.invented < 0.01
    assert not head.startswith("YOLO") or head in output.evidence
    assert check(model, small, samples=())[0].passed

    for gain in (0, 0.5):
        damaged = saved(tmp_path / "damaged.onnx", detector(head, gain=gain))
        for options in ({}, {"task": "detect"}, {"task": "none"}, {"samples": ()}):
            assert not check(model, damaged, **options)[0].passed, (gain, options)
    if head != "YOLOX":
        moved = saved(tmp_path / "moved.onnx", detector(head, shift=20))
        output = check(model, moved)[1]
        assert output.agreement < 0.5 and output.boxes.invented > 0.5


def found_by_hand(path, photo):
    rows = outputs(path, x=photo[None])[0][0].T
    boxes, scores = np.c_[rows[:, :2] - rows[:, 2:4] / 2, rows[:, 2:4]], rows[:, 4:]
    picked = cv2.dnn.NMSBoxesBatched(boxes, scores.max(1), scores.argmax(1), 0.3, 0.45)
    return {int(row): scores[row].max() for row in picked}


def test_a_box_that_only_crosses_the_threshold_is_not_lost(tmp_path):
    model = saved(tmp_path / "model.onnx", detector("YOLOv8"))
    scores = np.array([x for photo in PHOTOS for x in found_by_hand(model, photo).values()])
    confident = scores[scores >= 0.4]
    for gain in (0.95, 0.6):
        result, output = check(model, saved(tmp_path / "low.onnx", detector("YOLOv8", gain=gain)))
        kept = confident[confident * gain >= 0.3]
        assert (confident * gain < 0.4).any() and result.passed == (gain == 0.95)
        assert output.boxes.count == len(confident)
        assert output.agreement == pytest.approx(len(kept) / len(confident))
        assert output.boxes.score_change == pytest.approx(kept.mean() * (gain - 1), rel=1e-3)


def test_if_the_original_finds_nothing_its_error_decides(cli, tmp_path):
    model = saved(tmp_path / "model.onnx", detector("YOLOv8"))
    result, output = check(model, model, samples=PHOTOS / 255)
    assert result.passed and result.tolerance == 0.02 and output.agreement is None
    assert any("preprocessing" in warning for warning in result.warnings)
    halved = saved(tmp_path / "halved.onnx", detector("YOLOv8", gain=0.5))
    assert not check(model, halved, samples=PHOTOS / 255)[0].passed
    np.save(dark := tmp_path / "dark.npy", PHOTOS / 255)
    outcome = cli("verify", model, model, "--samples", dark, "--min-agreement", "90%")
    assert outcome.code == 2 and "preprocessing" in outcome.err


def test_any_other_head_is_decoded_by_the_users_function(tmp_path):
    def flattened(name, **damage):
        model = detector("YOLOv8", **damage)
        ending = parsed("(float[1,10,84] y) => (float[1,840] flat_y) { flat_y = Flatten(y) }").graph
        model.graph.node.extend(ending.node)
        model.graph.output[0].CopyFrom(ending.output[0])
        return saved(tmp_path / name, model)

    def decode(values):
        rows = values["flat_y"].reshape(10, 84).T
        corners = np.c_[rows[:, :2] - rows[:, 2:4] / 2, rows[:, :2] + rows[:, 2:4] / 2]
        return np.c_[corners, rows[:, 4:].max(1), rows[:, 4:].argmax(1)]

    model, damaged = flattened("model.onnx"), flattened("damaged.onnx", gain=0.5)
    assert check(model, model)[1].task is None and not check(model, damaged)[0].passed
    with pytest.raises(UsageError, match=r"does not fit flat_y.*decode_boxes"):
        check(model, model, task="detect")
    assert check(model, model, decode_boxes=decode)[1].agreement == 1
    assert check(model, damaged, decode_boxes=decode)[1].agreement < 0.7
    with pytest.raises(UsageError, match="decode_boxes returned the shape"):
        check(model, model, decode_boxes=lambda values: values["flat_y"])


def test_a_detection_output_is_judged_in_opencv(tmp_path):
    model, samples = save(detector_with_opencvs_layers(), tmp_path / "model.pb"), noise(8, 8, 8, 16)
    for options in (
        {"outputs": "found"},
        {"outputs": "found", "samples": samples},
        {"samples": samples},
    ):
        result = shrink(model, tmp_path / "small.pb", ShrinkOptions(verify=True, **options))
        found = next(x for x in result.verification.runtimes[-1].outputs if x.name == "found")
        assert found.task == "detect" and found.agreement == 1


def test_the_report_draws_the_boxes_and_the_summary_says_so(cli, tmp_path):
    model = saved(tmp_path / "model.onnx", detector("YOLOv8"))
    np.save(samples := tmp_path / "x.npy", PHOTOS)
    words = ["--input", model, "--dry-run", "--dtype", "uint8", "--report", tmp_path / "page.html"]
    out = cli(*words, "--samples", samples).out
    assert "Task detect, from a head like YOLOv8's: kept" in out and "5 of your photos" in out
    jpegs = re.findall('src="data:image/jpeg;base64,([^"]*)"', (tmp_path / "page.html").read_text())
    images = [cv2.imdecode(np.frombuffer(base64.b64decode(x), np.uint8), 1) for x in jpegs]
    assert [image.shape for image in images] == [(480, 480, 3)] * 10
    assert "photos" not in cli(*words).out and "<img" not in (tmp_path / "page.html").read_text()

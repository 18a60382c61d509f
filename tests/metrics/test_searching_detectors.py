"""The searches measure a detector as its check does."""

import numpy as np
import pytest

from graphhalf import ShrinkOptions, VerifyOptions, shrink, verify
from graphhalf.metrics.dense_heads import Anchors, DenseHead
from graphhalf.metrics.detection import Detection
from graphhalf.metrics.task import ImageInput
from tests.graphs import noise
from tests.metrics.detectors import PHOTOS, SIDE, detector
from tests.onnx.models import saved

UNSEEN = noise(24, 3, SIDE, SIDE, seed=10)


def on_unseen(model, small):
    result = verify(model, small, VerifyOptions(samples=UNSEEN, runtimes="onnxruntime"))
    return result.runtimes[0].outputs


@pytest.mark.parametrize("head", ["YOLOv8", "own NMS"])
def test_a_higher_agreement_takes_a_larger_file(tmp_path, head):
    model, sizes = saved(tmp_path / "model.onnx", detector(head, channels=128)), []
    for least in (0.7, 0.97):
        options = ShrinkOptions(
            max_size="auto", min_agreement=least, samples=PHOTOS, report=tmp_path / "page.html"
        )
        sizes.append(shrink(model, small := tmp_path / "small.onnx", options).bytes_after)
        assert next(x.agreement for x in on_unseen(model, small) if x.task) >= least - 0.03
    assert sizes[0] < sizes[1] < 0.3 * model.stat().st_size


@pytest.mark.parametrize("head", ["YOLOv8", "own NMS"])
def test_an_error_budget_holds_for_the_scores(tmp_path, head):
    model = saved(tmp_path / "model.onnx", detector(head, channels=128))
    options = ShrinkOptions(max_error=0.05, min_bits=2, samples=PHOTOS)
    result = shrink(model, small := tmp_path / "small.onnx", options)
    assert result.bytes_after < 0.3 * result.bytes_before
    assert max(output.worst_error for output in on_unseen(model, small)) < 0.06


def test_a_size_budget_goes_by_the_boxes_and_not_by_the_error(tmp_path):
    model = saved(tmp_path / "model.onnx", detector("YOLOv8", channels=128))
    options = ShrinkOptions(max_size="12%", samples=PHOTOS)
    (output,) = shrink(model, tmp_path / "small.onnx", options).verification.runtimes[0].outputs
    assert output.worst_error > 0.2 and output.agreement > 0.8


def test_the_places_around_a_box_count_most():
    anchors = Anchors(np.float64([[[80, 0, 100, 10], [0, 40, 9, 49]]]), np.float32([[[0.9], [0]]]))
    head = DenseHead("one box", ["y"], lambda values: anchors)
    importance = Detection(head, ImageInput((1, 3, 50, 100)), ["y"], "").importance({})
    row, column = np.divide(
        np.unravel_index(importance.argmax(), importance.shape), len(importance)
    )
    assert row == pytest.approx(0.1, abs=0.02) and column == pytest.approx(0.9, abs=0.02)
    assert importance.max() > 100 * importance[-6, 3] > 0


def test_one_photo_without_a_box_does_not_stop_a_search(tmp_path):
    model = saved(tmp_path / "model.onnx", detector("YOLOv8"))
    photos = np.concatenate([PHOTOS, PHOTOS[:1] / 255])
    options = ShrinkOptions(max_size="60%", min_agreement=0.9, samples=photos)
    shrink(model, small := tmp_path / "small.onnx", options)
    assert on_unseen(model, small)[0].agreement > 0.9

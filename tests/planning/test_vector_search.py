"""Budgets on a model that is large enough for the vector coding."""

import json
import zlib

import cv2
import numpy as np
import pytest

from graphhalf import InputError, ShrinkOptions, shrink
from graphhalf.planning import calibration
from graphhalf.precision.layout import KernelLayout
from graphhalf.precision.vector_fitting import KernelTransform
from graphhalf.precision.widths import rising_widths
from tests.graphs import error, noise
from tests.onnx.models import outputs, saved
from tests.onnx.smooth_net import images, smooth_net

SEEN, UNSEEN = np.split(images(96), [64])


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return saved(tmp_path_factory.mktemp("smooth") / "model.onnx", smooth_net())


def unseen_error(model, small):
    (got,), net = outputs(small, x=UNSEEN), cv2.dnn.readNet(str(small))
    net.setInput(UNSEEN)
    assert error(got, net.forward()) < 1e-4
    return error(outputs(model, x=UNSEEN)[0], got)


def within(model, name, **options):
    options = ShrinkOptions(samples=SEEN, save_plan=model.with_name(f"{name}.json"), **options)
    return shrink(model, model.with_name(f"{name}.onnx"), options)


@pytest.fixture(scope="module")
def searched(model):
    return within(model, "small", max_size="13%")


def test_it_fills_the_size_and_beats_levels(model, searched, monkeypatch):
    assert 0.12 < searched.bytes_after / searched.bytes_before <= 0.13
    large = [weight for weight in searched.weights if weight.bytes_before > 2**17]
    assert len(large) == 2 and all(weight.storage == f"vq{weight.bits}" for weight in large)
    assert all(abs(32 * x.bytes_after / x.bytes_before - x.bits) <= 0.5 for x in large)
    assert any("memory" in note for note in searched.notes)
    monkeypatch.setattr(calibration, "_FEWEST_VALUES_IN_ALL", np.inf)
    levels = within(model, "levels", max_size="13%", tolerance=1)
    assert unseen_error(model, searched.output) < 0.6 * unseen_error(model, levels.output)


def test_the_same_size_after_zlib_buys_more(model, searched):
    result = within(model, "zipped", max_size="13%", zipped=True)
    size = len(zlib.compress(model.with_name("zipped.onnx").read_bytes()))
    assert 0.12 < size / result.bytes_before <= 0.13
    assert unseen_error(model, result.output) < 0.9 * unseen_error(model, searched.output)


def test_an_error_budget_uses_it_down_to_the_fewest_bits_allowed(model):
    result = within(model, "error", max_error=0.1, min_bits=4)
    narrowest = min(result.weights, key=lambda weight: weight.bits)
    assert narrowest.storage == "vq4" and unseen_error(model, result.output) < 0.1


def test_a_plan_repeats_the_same_bytes(model, searched, tmp_path):
    shrink(model, tmp_path / "again.onnx", ShrinkOptions(plan=model.with_name("small.json")))
    assert (tmp_path / "again.onnx").read_bytes() == model.with_name("small.onnx").read_bytes()


@pytest.mark.parametrize(
    "change",
    [
        {"step": 0.0},
        {"step": 1e38},
        {"groups": []},
        {"groups": [[5]]},
        {"groups": [[2]] * 12},
        {"groups": [None]},
        {"bases": [None, None]},
        {"bases": ["AAAA"]},
        {"codes": "eJwDAAAAAAE="},
        {"scales": None},
    ],
)
def test_damaged_codes_in_a_plan_are_refused(model, searched, tmp_path, change):
    plan = json.loads(model.with_name("small.json").read_text())
    next(entry for entry in plan["rounding"] if entry.get("bases")).update(change)
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    with pytest.raises(InputError, match="not a valid plan"):
        shrink(model, None, ShrinkOptions(plan=tmp_path / "plan.json", dry_run=True))


def test_coding_does_not_shrink_a_channel():
    kernel, inputs = noise(64, 256), noise(2000, 256, seed=1)
    transform = KernelTransform.for_kernel(kernel, KernelLayout(kernel.shape, (0,)))
    fit = transform.fit(kernel, (inputs.T @ inputs)[None].astype(float))
    rungs = rising_widths(transform.statistics(kernel, fit.compensation), zipped=False)
    widths = min(rungs, key=lambda each: abs(each.bits - 2))
    wanted, got = inputs @ kernel.T, inputs @ transform.encode(kernel, widths, fit).decode().T
    assert error(wanted, got) > 0.2
    assert np.allclose((wanted * got).sum(0) / (wanted * wanted).sum(0), 1, atol=0.002)

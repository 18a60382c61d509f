"""--max-size, --zipped and --min-bits."""

import itertools
import json
import re
import zlib
from pathlib import Path

import cv2
import numpy as np
import onnxruntime
import pytest
import tensorflow as tf

from graphhalf import CheckFailed, InputError, ShrinkOptions, UsageError, shrink
from graphhalf.planning.allocation import least_error_within
from graphhalf.support.sizes import size_in_bytes
from tests.conftest import DIGIT_IMAGES, DIGITS, TESTDATA
from tests.graphs import build, const, error, noise, placeholder, run_opencv, run_tensorflow, save
from tests.onnx.packed import shrink_to
from tests.onnx.test_onnx_input import write

IMAGES, LABELS = np.load(DIGIT_IMAGES), np.load(TESTDATA / "digits_labels.npy")
SEEN, UNSEEN = IMAGES[:160], IMAGES[160:]
EXPECTED = run_tensorflow(DIGITS, None, "BiasAdd_3", image=UNSEEN)


@pytest.fixture(scope="module")
def digits(tmp_path_factory):
    path = tmp_path_factory.mktemp("digits") / "digits.onnx"
    shrink(DIGITS, path, ShrinkOptions(dtype="float32", outputs="BiasAdd_3"))
    return path


BLOBS = SEEN.transpose(0, 3, 1, 2)


def unseen_error(path):
    blobs = UNSEEN.transpose(0, 3, 1, 2)
    (got,) = onnxruntime.InferenceSession(path).run(None, {"image": blobs})
    net = cv2.dnn.readNetFromONNX(str(path))
    net.setInput(blobs)
    assert error(got, net.forward()) < 1e-4
    return error(EXPECTED, got)


def test_a_larger_size_is_filled_and_more_faithful(digits, tmp_path):
    errors = []
    for percent in (15, 20, 40, 200):
        options = ShrinkOptions(max_size=f"{percent}%", samples=BLOBS)
        result = shrink(digits, small := tmp_path / "small.onnx", options)
        share = 100 * small.stat().st_size / digits.stat().st_size
        assert share <= percent and (share > percent - 1.5 or percent > 25)
        assert result.zipped_bytes == len(zlib.compress(small.read_bytes()))
        assert result.budget.chosen in result.budget.curve
        errors.append(unseen_error(small))
    assert errors == sorted(errors, reverse=True) and errors[0] < 0.04 and errors[-1] < 1e-5


def test_samples_beat_an_even_width_of_the_same_size(digits, tmp_path):
    even = shrink_to(4, digits, tmp_path / "even.onnx")
    shrink(digits, tmp_path / "best.onnx", ShrinkOptions(max_size=even.bytes_after, samples=BLOBS))
    assert unseen_error(tmp_path / "best.onnx") < 0.6 * unseen_error(even.output)


@pytest.mark.parametrize("standalone", [False, True])
def test_a_graph_fits_zipped_with_its_text_graph(tmp_path, standalone):
    options = {"samples": SEEN, "standalone": standalone, "outputs": "BiasAdd_3"}
    options = ShrinkOptions(max_size="14%", zipped=True, save_plan=tmp_path / "plan", **options)
    result = shrink(DIGITS, small := tmp_path / "small.pb", options)
    zipped = sum(len(zlib.compress(file.read_bytes())) for file in tmp_path.glob("small.pb*"))
    assert 0.13 < zipped / DIGITS.stat().st_size <= 0.14 and zipped == result.zipped_bytes
    assert error(EXPECTED, run_tensorflow(small, None, "BiasAdd_3", image=UNSEEN)) < 0.04
    assert error(EXPECTED, run_opencv(small, UNSEEN, result.text_graph, "MatMul_1")) < 0.04
    shrink(DIGITS, again := tmp_path / "again.pb", ShrinkOptions(plan=tmp_path / "plan"))
    assert again.read_bytes() == small.read_bytes()


@pytest.mark.parametrize("flags", [[], ["--zipped"]])
def test_a_size_out_of_reach_names_one_that_is_not(cli, digits, tmp_path, flags):
    np.save(tmp_path / "x.npy", BLOBS[:16])
    small = tmp_path / "small.onnx"
    words = ["--input", digits, "--output", small, "--samples", tmp_path / "x.npy", *flags]
    refused = cli(*words, "--max-size", "1kB", "--ops", "all", "--report", tmp_path / "page.html")
    assert refused.code == 1 and not small.exists() and "--ops" not in refused.err
    page = (tmp_path / "page.html").read_text()
    assert "is out of reach" in page and "Add --verify" not in page
    size, share = re.search(r"smallest is ([\d,]+) bytes, or ([\d.]+%)", refused.err).groups()
    for smallest in size.replace(",", ""), share:
        assert cli(*words, "--max-size", smallest, "--tolerance", 1).code == 0
        data = zlib.compress(small.read_bytes()) if flags else small.read_bytes()
        assert len(data) <= size_in_bytes(smallest, digits.stat().st_size)


def test_the_refusal_comes_before_any_search(tmp_path):
    stages, options = set(), ShrinkOptions(max_size="10%", samples=SEEN)
    with pytest.raises(CheckFailed, match=r"--zipped.*\.onnx"):
        shrink(DIGITS, tmp_path / "small.pb", options, lambda stage, *_: stages.add(stage))
    assert stages <= {"Reading samples", "Loading the model", "Sizing"}


def test_a_limit_that_is_given_replaces_the_usual_one(digits, tmp_path):
    def within(**limits):
        options = ShrinkOptions(max_size="11%", samples=BLOBS, **limits)
        return shrink(digits, tmp_path / "small.onnx", options)

    for limits in {"tolerance": 0.02}, {"min_agreement": 0.5, "tolerance": 0.001}:
        with pytest.raises(CheckFailed):
            within(**limits)
        assert not (tmp_path / "small.onnx").exists()
    result = within(labels=LABELS[:160])
    (output,) = result.verification.runtimes[0].outputs
    assert result.written and output.relative_error > 0.02
    assert output.accuracy.samples == result.verification.samples == 40


def test_a_size_that_ruins_the_model_fails_and_names_one_that_passes(cli, tmp_path):
    def deep():
        y = placeholder(None, 256)
        for layer in range(6):
            y = tf.tanh(y @ const(f"w{layer}", values=noise(256, 256, seed=layer) / 8))
        return y

    model, small = save(build(deep), tmp_path / "deep.pb"), tmp_path / "small.onnx"
    np.save(samples := tmp_path / "x.npy", noise(64, 256))
    small.write_bytes(b"the earlier output")
    words = ["--input", model, "--output", small, "--samples", samples, "--runtime", "onnxruntime"]
    refused = cli(*words, "--max-size", "9%")
    assert refused.code == 1 and small.read_bytes() == b"the earlier output"
    assert cli(*words, "--max-size", "9%", "--tolerance", "2").code == 0

    assert cli(*words, *re.search(r"--max-size \S+", refused.err)[0].split()).code == 0
    (got,) = onnxruntime.InferenceSession(small).run(None, {"x": (x := noise(9, 256, seed=7))})
    assert error(run_tensorflow(model, x), got) < 0.2


def test_an_error_budget_goes_below_8_bits_only_if_asked(digits, tmp_path):
    def narrowest(**options):
        options = ShrinkOptions(max_error=0.05, samples=BLOBS, **options)
        result = shrink(digits, tmp_path / "small.onnx", options)
        assert unseen_error(result.output) < 0.05
        return min(weight.bits for weight in result.weights)

    assert (narrowest(), narrowest(min_bits=6)) == (8, 6) and narrowest(min_bits=2) < 5


@pytest.fixture(scope="module")
def searched(digits):
    options = ShrinkOptions(max_size="16%", samples=BLOBS, save_plan=digits.with_name("plan.json"))
    return Path(shrink(digits, digits.with_name("small.onnx"), options).output)


def test_a_plan_repeats_the_same_bytes(digits, searched, tmp_path):
    shrink(digits, tmp_path / "again.onnx", ShrinkOptions(plan=digits.with_name("plan.json")))
    assert (tmp_path / "again.onnx").read_bytes() == searched.read_bytes()


@pytest.mark.parametrize(
    "change", [{"step": -1.0}, {"step": 1e99}, {"scales": None}, {"scales": 1}]
)
def test_a_damaged_grid_is_refused(digits, searched, tmp_path, change):
    plan = json.loads(digits.with_name("plan.json").read_text())
    next(entry for entry in plan["rounding"] if entry["step"]).update(change)
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    with pytest.raises(InputError, match="not a valid plan"):
        shrink(digits, None, ShrinkOptions(plan=tmp_path / "plan.json", dry_run=True))


def test_the_released_plan_and_file_still_give_the_same_numbers(digits, tmp_path):
    released = TESTDATA / "released" / "digits_packed_v1.onnx"
    plan = ShrinkOptions(plan=released.with_name("plan_v3.json"))
    replayed = shrink(digits, tmp_path / "again.onnx", plan)
    wide = shrink(released, tmp_path / "wide.onnx", ShrinkOptions(dtype="float32"))
    assert wide.bytes_after > 0.99 * replayed.bytes_before
    for result in replayed, wide:
        assert unseen_error(result.output) == pytest.approx(unseen_error(released), rel=1e-3)


def test_the_allocation_is_the_best_that_fits():
    rng = np.random.default_rng(0)
    sizes, errors = np.sort(rng.integers(1, 99, (5, 4))), -np.sort(-rng.random((5, 4)))
    every = np.array(list(itertools.product(range(4), repeat=5)))
    totals, sums = (x[np.arange(5), every].sum(axis=1) for x in (sizes, errors))
    for allowed in range(totals.min(), totals.max() + 9, 7):
        rungs = least_error_within(sizes.tolist(), errors.tolist(), allowed)
        assert sizes[range(5), rungs].sum() <= allowed
        assert errors[range(5), rungs].sum() == pytest.approx(sums[totals <= allowed].min())


def test_sizes_as_people_type_them():
    sizes = {"5MB": 5e6, "5 mb": 5e6, "1.5M": 15e5, "4MiB": 2**22, "800kB": 8e5, "12.5%": 125, 9: 9}
    assert {text: size_in_bytes(text, 1000) for text in sizes} == sizes
    for text in ("0.125", "0%", "-5MB", "1,5MB", "5 bits", "", "nan"):
        with pytest.raises(UsageError, match="write it as 5MB"):
            size_in_bytes(text, 1000)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"max_size": "5MB", "samples": ()}, "--max-size needs --samples"),
        ({"max_size": "5MB", "max_error": 0.1}, "cannot go with --max-error"),
        ({"max_size": "5MB", "dtype": "uint8"}, "--dtype cannot go"),
        ({"max_error": 0.1, "zipped": True}, "--zipped says how"),
        ({"max_error": 0.1, "min_bits": 1}, "from 2 to 8"),
        ({"max_error": 0.1, "min_bits": 4}, "needs an .onnx"),
        ({"verify": True, "min_bits": 4}, "only with --max-error or --max-size"),
    ],
)
def test_flags_that_make_no_sense_are_refused(tmp_path, options, message):
    with pytest.raises(UsageError, match=message):
        shrink(DIGITS, tmp_path / "small.pb", ShrinkOptions(**{"samples": SEEN} | options))


def test_a_poor_result_is_not_silent(cli, tmp_path):
    np.save(tmp_path / "x.npy", noise(8, 64))
    words = ["--input", write(tmp_path / "model.onnx"), "--output", tmp_path / "small.onnx"]
    outcome = cli(*words, "--max-size", "12%", "--samples", tmp_path / "x.npy", "--quiet")
    assert outcome.code == 1 and "at this size the agreement" in outcome.err


def test_auto_finds_a_small_file_that_meets_the_agreement(digits, tmp_path):
    small, sizes = tmp_path / "small.onnx", []
    for limits in ({"min_agreement": 0.97}, {"min_agreement": 0.97, "tolerance": 0.005}):
        result = shrink(digits, small, ShrinkOptions(max_size="auto", samples=BLOBS, **limits))
        (got,) = onnxruntime.InferenceSession(small).run(
            None, {"image": UNSEEN.transpose(0, 3, 1, 2)}
        )
        assert np.mean(got.argmax(1) == EXPECTED.argmax(1)) >= 0.97
        assert result.verification.passed and result.budget.max_bytes is None
        sizes.append(small.stat().st_size / digits.stat().st_size)
    assert sizes[0] < 0.2 and sizes[0] < sizes[1] < 0.55 and unseen_error(small) < 0.006


def test_auto_needs_a_limit():
    with pytest.raises(UsageError, match="--min-agreement 97%"):
        ShrinkOptions(max_size="auto", samples=BLOBS)

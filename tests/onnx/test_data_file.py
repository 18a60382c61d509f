"""A result that is too large for one file. The limit is lowered, so that small models pass it."""

import errno
import json
import shutil
import zlib
from pathlib import Path

import numpy as np
import onnx
import pytest

from graphhalf import (
    CheckFailed,
    OutputError,
    ShrinkOptions,
    UsageError,
    VerifyOptions,
    shrink,
    verify,
)
from graphhalf.core import data_files
from graphhalf.support import limits
from graphhalf.verification.in_opencv import OpenCVCheck
from tests.graphs import error, noise
from tests.onnx.test_onnx_input import KERNEL, PLACES, X, run, write
from tests.releases import INSTALLED, Case, not_failing, verdicts


@pytest.fixture(autouse=True)
def low_limit(monkeypatch):
    """The kernel fits at 8 bits, and not at 16."""
    monkeypatch.setattr(limits, "ONNX_FILE_BYTES", 6000)
    # A real original of that size has a data file too, so OpenCV 4 has never run it.
    monkeypatch.setattr(OpenCVCheck, "_runs_the_original", lambda *arguments: False)


@pytest.fixture
def small(tmp_path):
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "small.onnx"


@pytest.fixture
def models(tmp_path):
    return write(tmp_path / "old.onnx"), write(tmp_path / "new.onnx", values=-KERNEL)


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


@pytest.mark.parametrize("place", PLACES)
def test_the_pair_is_checked_and_runs(tmp_path, small, place):
    model = write(tmp_path / "model.onnx", PLACES[place])
    result = shrink(model, small, ShrinkOptions(verify=True, runtimes="onnxruntime"))
    files = contents(small.parent)
    assert set(files) == {small.name, Path(result.data_file).name}
    assert result.bytes_after == result.bytes_to_ship == sum(map(len, files.values()))
    assert result.verification.passed and 0 < error(run(model), run(small)) < 1e-3
    onnx.checker.check_model(small, full_check=True)


def test_the_summary_names_the_data_file_and_its_releases(cli, models, small):
    words = ["--input", models[0], "--output", small]
    result = json.loads(cli(*words, "--json").out)
    assert [x["release"] for x in result["opencv"] if x["state"] == "failing"] == ["4.10", "4.14"]
    out = cli(*words).out
    assert result["data_file"] in out and "cannot read a data file" in out
    # That is its advice.
    assert INSTALLED in json.loads(cli(*words, "--json", "--dtype", "uint8").out)["opencv_releases"]
    assert list(contents(small.parent)) == [small.name]


def test_a_rewritten_model_is_checked_by_default(models, small):
    """The prepared model, in float32, is over the limit too."""
    result = shrink(models[0], small, ShrinkOptions(slim=True))
    assert result.verification.passed and error(X @ KERNEL, run(small)) < 1e-3


def test_a_budget_can_end_in_a_pair(models, small, tmp_path):
    np.save(samples := tmp_path / "x.npy", noise(32, 64))
    result = shrink(models[0], small, ShrinkOptions(max_error=0.001, samples=samples))
    assert result.data_file and error(X @ KERNEL, run(small)) < 1e-3


def test_a_pair_is_an_input_too(models, small, tmp_path):
    shrink(models[0], small)
    wide = shrink(small, tmp_path / "wide.onnx", ShrinkOptions(dtype="float32"))
    assert error(run(small), run(wide.output)) < 1e-6
    assert verify(models[0], small, VerifyOptions(runtimes="onnxruntime")).passed


def test_a_rerun_leaves_one_pair(models, small):
    first, before = shrink(models[0], small), contents(small.parent)
    Path(first.data_file).write_bytes(b"damaged")
    assert shrink(models[0], small).data_file == first.data_file
    assert contents(small.parent) == before
    second = shrink(models[1], small)
    assert set(contents(small.parent)) == {small.name, Path(second.data_file).name}
    assert error(-X @ KERNEL, run(small)) < 1e-3


def test_a_renamed_model_keeps_its_data(models, small):
    shrink(models[0], small)
    renamed = small.rename(small.with_name("first.onnx"))
    shrink(models[1], small)
    shrink(models[1], small, ShrinkOptions(dtype="uint8"))
    assert error(X @ KERNEL, run(renamed)) < 1e-3


def test_the_data_of_the_input_is_neither_replaced_nor_removed(models, small):
    shrink(models[0], small)
    copy = Path(shutil.copy(small, small.with_name("copy.onnx")))
    with pytest.raises(UsageError, match="same file as the data of --input"):
        shrink(copy, small)
    shrink(copy, small, ShrinkOptions(dtype="float32"))
    assert error(run(copy), run(small)) < 1e-6


@pytest.mark.parametrize("same", [False, True])
@pytest.mark.parametrize("fault", [KeyboardInterrupt(), OSError(errno.ENOSPC, "No space")])
def test_the_earlier_pair_is_whole_at_every_rename(models, small, monkeypatch, fault, same):
    shrink(models[0], small)
    before, rename, renames = contents(small.parent), Path.replace, []

    def failing(source, target):
        # A kill could come here, and would undo nothing.
        assert all((small.parent / name).read_bytes() == data for name, data in before.items())
        renames.append(target)
        if len(renames) == failing_rename:
            raise fault
        return rename(source, target)

    monkeypatch.setattr(Path, "replace", failing)
    for failing_rename in (1, 2, 3):
        renames.clear()
        with pytest.raises((KeyboardInterrupt, OutputError)):
            shrink(models[not same], small)
        assert contents(small.parent) == before, failing_rename
    assert renames[2] == small


def test_a_full_disk_leaves_the_earlier_pair(models, small):
    resource = pytest.importorskip("resource")
    shrink(models[0], small)
    before, usual = contents(small.parent), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (4096, usual[1]))
    try:
        with pytest.raises(OutputError, match="Nothing was replaced"):
            shrink(models[1], small)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert contents(small.parent) == before


def test_a_failed_check_and_a_dry_run_leave_the_earlier_pair(models, small):
    shrink(models[0], small)
    before = contents(small.parent)
    with pytest.raises(CheckFailed):
        shrink(models[1], small, ShrinkOptions(verify=True, tolerance=1e-9, runtimes="onnxruntime"))
    result = shrink(models[1], small, ShrinkOptions(dry_run=True))
    assert result.data_file is None and result.bytes_to_ship == sum(map(len, before.values()))
    assert contents(small.parent) == before


def test_a_link_is_refused(models, small, tmp_path):
    small.symlink_to(tmp_path / "elsewhere.onnx")
    with pytest.raises(OutputError, match="is a link"):
        shrink(models[0], small)


def test_the_zipped_size_counts_both_files(small):
    data = data_files.ExternalData([KERNEL.tobytes(), bytes(999)], str.encode)
    name = data_files.path_beside(small, zlib.crc32(whole := KERNEL.tobytes() + bytes(999))).name
    assert data.zipped_size_for(small) == len(zlib.compress(whole) + zlib.compress(name.encode()))


def test_the_pair_runs_in_just_the_promised_releases(models, small):
    promised = not_failing(shrink(models[0], small))
    (got,) = verdicts([Case(small, None, X, X @ KERNEL, 1e-3)])
    assert {release for release in got if got[release] == "y"} == set(promised) & set(got)

"""The jobs that need no extra. `make oldest` runs these on the oldest releases that are allowed."""

import json
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import graphhalf

TESTDATA = Path(__file__).resolve().parents[2] / "testdata"
DIGITS = TESTDATA / "digits_cnn.pb"


def run(*words):
    command = [sys.executable, "-m", "graphhalf", *words]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.parametrize(
    ("dtype", "size", "limit"),
    [("float16", 0.52, 1e-3), ("bfloat16", 0.52, 1e-2), ("uint8", 0.3, 1e-3)],
)
def test_a_graph_shrinks_and_widens(tmp_path, dtype, size, limit):
    small, wide, report = (tmp_path / name for name in ("small.pb", "wide.pb", "report.html"))
    summary = run("--input", DIGITS, "--output", small, "--dtype", dtype, "--report", report)
    assert f"to {dtype}" in summary and "<svg" in report.read_text()
    assert small.stat().st_size < size * DIGITS.stat().st_size
    run("--input", small, "--output", wide, "--dtype", "float32")
    before, after = (graphhalf.load_tensor(path, "conv1/kernel") for path in (DIGITS, wide))
    assert 0 < np.linalg.norm(after - before) < limit * np.linalg.norm(before)


def test_a_released_plan_gives_the_released_graph(tmp_path):
    small, released = tmp_path / "small.pb", TESTDATA / "released"
    run("--input", DIGITS, "--output", small, "--plan", released / "plan_v1.json", "--standalone")
    assert small.read_bytes() == (released / "digits_v1.pb").read_bytes()


@pytest.mark.parametrize("name", ["dense.pbtxt", "assorted.pb", "function.pb"])
def test_inspect_foretells_the_size(tmp_path, name):
    foretold = json.loads(run("inspect", TESTDATA / name, "--json"))["sizes"]["float16"]
    run("--input", TESTDATA / name, "--output", tmp_path / "small.pb")
    assert foretold == (tmp_path / "small.pb").stat().st_size < (TESTDATA / name).stat().st_size


def test_a_checkpoint_is_listed():
    assert "beta1_power" in run("inspect", TESTDATA / "checkpoint" / "named")

"""Runs the README from top to bottom, in a folder with the files that it speaks of."""

import re
import shlex
import shutil
import subprocess
import sys

import cv2
import keras
import numpy as np
import pytest

from graphhalf.onnx.opencv.repairing import REPAIRS
from tests.conftest import DIGIT_IMAGES, DIGITS, ROOT, TESTDATA
from tests.metrics.detectors import detector
from tests.onnx.models import saved
from tests.releases import PYTHONS

README = (ROOT / "README.md").read_text()


@pytest.fixture
def users_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copy(DIGITS, "model.pb")
    shutil.copytree(TESTDATA / "checkpoint" / "named", "run")
    (tmp_path / "photos").mkdir()
    for number, image in enumerate(np.load(DIGIT_IMAGES)[:80]):
        cv2.imwrite(f"photos/{number}.png", (image * 255).astype(np.uint8))
    labels = np.load(TESTDATA / "digits_labels.npy")[:80]
    (tmp_path / "labels.csv").write_text("".join(f"{n}.png,{x}\n" for n, x in enumerate(labels)))
    shutil.copy(DIGITS.with_suffix(".onnx"), "classifier.onnx")

    layers = [keras.Input((8, 8, 3)), keras.layers.Conv2D(32, 3), keras.layers.Flatten()]
    keras.Sequential([*layers, keras.layers.Dense(4, "softmax")]).save("model.keras")

    shutil.copy("classifier.onnx", "model.onnx")
    saved("yolo.onnx", detector("YOLOv8", channels=256))


def with_pythons(words):
    """The tests' own environments stand for `--opencv`, which would download each release."""
    if "--opencv" not in words:
        return words
    start = words.index("--opencv")
    pythons = (PYTHONS[release] for release in words[start + 1 :] if release in PYTHONS)
    return [*words[:start], *(word for python in pythons for word in ("--opencv-python", python))]


def test_every_command_and_snippet_runs(users_folder, cli):
    commands = 0
    for language, block in re.findall(r"```(sh|python)\n(.*?)```", README, re.DOTALL):
        if language == "python":
            exec(block, {"cv2": cv2})
            continue
        for program, *words in filter(None, (shlex.split(x, True) for x in block.splitlines())):
            if program == "graphhalf":
                outcome = cli(*with_pythons(words))
                assert outcome.code == 0, (words, outcome.err)
                commands += 1
            elif program == "make":
                subprocess.run(["make", "--dry-run", *words], cwd=ROOT, check=True)
            else:
                assert [program, *words] == ["pip", "install", ".[all]"]
    assert commands >= 7


def test_the_demo_keeps_its_accuracy():
    done = subprocess.run([sys.executable, ROOT / "examples" / "demo.py"], capture_output=True)
    before, *after = map(float, re.findall(rb"accuracy ([\d.]+)%", done.stdout))
    assert before > 97 and len(after) == 3 and min(after) > before - 1


@pytest.mark.parametrize("page", sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]))
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (name or page.name)
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"(?m)^#+ (.*)", target.read_text().lower())
            assert anchor in (re.sub(r"[^\w -]", "", x).replace(" ", "-") for x in headings), anchor


def test_the_table_of_repairs_names_each():
    page = (ROOT / "docs" / "opencv.md").read_text()
    assert [repair.name for repair in REPAIRS if f"`{repair.name}`" not in page] == []

"""Running many models in each release of OpenCV, with none of graphhalf's code."""

import json
import os
import subprocess
import sys
from pathlib import Path
from typing import NamedTuple

import cv2
import numpy as np

ROOT = Path(__file__).resolve().parent.parent
_VARIABLES = {
    r: f"GRAPHHALF_OPENCV{r.replace('.', '')}_PYTHON" for r in ("4.5", "4.10", "5.0", "5.1")
}
PYTHONS = {r: str(ROOT / os.environ[v]) for r, v in _VARIABLES.items() if os.environ.get(v)}
INSTALLED = ".".join(cv2.__version__.split(".")[:2])
PYTHONS[INSTALLED] = sys.executable
WITH_IMPORTER = [release for release in PYTHONS if release != "5.1"]

_CHILD = """
import json, os, signal, sys, cv2, numpy as np
assert cv2.__version__.startswith(sys.argv[1] + ".")
cv2.setNumThreads(1)
for model, text_graph, stem in json.load(sys.stdin):
    if not os.fork():  # the importers can crash
        try:
            signal.alarm(60)
            blobs = np.load(stem + ".npy")
            for count in 1, len(blobs):
                net, blob = cv2.dnn.readNet(model, text_graph), blobs[:count]
                net.setInput(cv2.Mat(blob, wrap_channels=False) if blob.ndim == 3 else blob)
                np.save(f"{stem}_{sys.argv[1]}_{count}.npy", net.forward())
        finally:
            os._exit(0)
    os.wait()
"""


class Case(NamedTuple):
    model: Path
    text_graph: Path | None
    x: np.ndarray
    """A batch, in TensorFlow's layout."""
    expected: np.ndarray
    tolerance: float


def verdicts(cases, releases=PYTHONS):
    """For each case and release: `y` if it is right, `1` if only on a batch of one, else `n`."""
    for case in cases:
        blob = case.x.transpose(0, 3, 1, 2).copy() if case.x.ndim == 4 else case.x
        np.save(f"{case.model}.npy", blob)
    jobs = json.dumps([[str(c.model), str(c.text_graph or ""), str(c.model)] for c in cases])
    for release in releases:
        command = [PYTHONS[release], "-c", _CHILD, release]
        subprocess.run(command, input=jobs, text=True, check=True, capture_output=True)
    return [{release: _verdict(case, release) for release in releases} for case in cases]


def _verdict(case, release):
    if not _is_right(case, release, 1):
        return "n"
    return "y" if _is_right(case, release, len(case.x)) else "1"


def _is_right(case, release, count):
    path, wanted = Path(f"{case.model}_{release}_{count}.npy"), case.expected[:count]
    if not path.exists() or (got := np.load(path)).size != wanted.size:
        return False
    layouts = [got, np.moveaxis(got, 1, -1)] if got.ndim == 4 else [got]
    least = min(np.linalg.norm(each.ravel() - wanted.ravel()) for each in layouts)
    return bool(least <= case.tolerance * np.linalg.norm(wanted))


def not_failing(result):
    """The releases in which graphhalf has found no fault, whether or not it ran them."""
    return tuple(each.release for each in result.opencv if each.state != "failing")

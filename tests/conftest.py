import io
import json
import os
from dataclasses import dataclass
from pathlib import Path

import pytest

from graphhalf.cli.main import main
from graphhalf.cli.terminal import Terminal

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")

ROOT = Path(__file__).resolve().parent.parent
TESTDATA = ROOT / "testdata"
DIGITS = TESTDATA / "digits_cnn.pb"
DIGIT_IMAGES = TESTDATA / "digits_images.npy"


@dataclass
class Outcome:
    code: int
    out: str
    err: str

    @property
    def json(self):
        return json.loads(self.out)


@pytest.fixture
def cli():
    """Runs a command line in this process, which spares each test the import of TensorFlow."""

    def run(*words):
        out, err = io.StringIO(), io.StringIO()
        code = main([str(word) for word in words], Terminal(out, err))
        return Outcome(code, out.getvalue(), err.getvalue())

    return run


@pytest.fixture(scope="session")
def real_models():
    """The folder of other people's trained models, which is no part of this repository."""
    folder = Path(os.environ.get("GRAPHHALF_REAL_MODELS", ROOT.parent / "shared"))
    if not (folder / "models").is_dir():
        pytest.skip("no third-party models here; GRAPHHALF_REAL_MODELS names their folder")
    return folder


def other_python(variable):
    """Releases of OpenCV cannot share an environment."""
    if variable not in os.environ:
        pytest.skip(f"{variable} is not set; `make test` sets it up")
    return str(ROOT / os.environ[variable])


@pytest.fixture(scope="session")
def opencv50():
    return other_python("GRAPHHALF_OPENCV50_PYTHON")


@pytest.fixture(scope="session")
def opencv51():
    return other_python("GRAPHHALF_OPENCV51_PYTHON")

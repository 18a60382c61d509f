"""`--opencv`, with the real pip and a folder of wheels in place of a package index."""

import os
import subprocess
import sys
import sysconfig
import zipfile

import pytest

from graphhalf import MissingExtraError, OutputError, ShrinkOptions, UsageError, shrink
from graphhalf.runtimes import opencv_installs
from tests.graphs import noise
from tests.onnx.models import parsed, saved

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="XDG_CACHE_HOME moves the cache")

# It hands over to this environment's OpenCV, under another version.
_CV2 = """
import sys
sys.path.insert(0, {site!r})
del sys.modules["cv2"]
import cv2
cv2.__version__ = {version!r}
"""


def write_wheel(folder, version, source=_CV2):
    name = f"opencv_python_headless-{version}"
    site, info = sysconfig.get_path("platlib"), f"{name}.dist-info"
    with zipfile.ZipFile(folder / f"{name}-py3-none-any.whl", "w") as wheel:
        wheel.writestr("cv2/__init__.py", source.format(site=site, version=version))
        metadata = f"Metadata-Version: 2.1\nName: opencv-python-headless\nVersion: {version}\n"
        wheel.writestr(f"{info}/METADATA", metadata)
        wheel.writestr(f"{info}/WHEEL", "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n")
        wheel.writestr(f"{info}/RECORD", "")


@pytest.fixture
def wheels(tmp_path, monkeypatch):
    (folder := tmp_path / "wheels").mkdir()
    write_wheel(folder, "4.77.0")
    for name in [name for name in os.environ if name.startswith(("PIP_", "UV_"))]:
        monkeypatch.delenv(name)
    settings = {"PIP_CONFIG_FILE": os.devnull, "PIP_NO_INDEX": "1", "PIP_FIND_LINKS": str(folder)}
    for name, value in {**settings, "XDG_CACHE_HOME": str(tmp_path / "cache"), "PATH": ""}.items():
        monkeypatch.setenv(name, value)
    return folder


@pytest.fixture
def model(tmp_path):
    proto = parsed("(float[N,32] x) => (float[N,32] y) { y = MatMul(x, w) }", w=noise(32, 32))
    return saved(tmp_path / "model.onnx", proto)


def cached(tmp_path):
    return [path.name.split("-cpython")[0] for path in tmp_path.glob("cache/graphhalf/*")]


def check_in(release, model):
    return shrink(model, model.with_name("small.onnx"), ShrinkOptions(opencv=release))


def test_a_release_is_installed_once_and_only_when_it_is_named(wheels, model, tmp_path):
    assert check_in([], model).opencv_releases == ("4.14",) and not cached(tmp_path)
    assert check_in("4.14", model).opencv_releases == ("4.14",) and not cached(tmp_path)
    assert check_in("4.77", model).opencv_releases == ("4.14", "4.77")
    next(wheels.iterdir()).unlink()
    assert check_in("4.77", model).opencv_releases == ("4.14", "4.77")
    assert cached(tmp_path) == ["opencv-4.77"]


def test_two_runs_at_once_share_one_installation(wheels, model, tmp_path):
    words = [sys.executable, "-m", "graphhalf", "--input", model, "--dry-run", "--opencv", "4.77"]
    runs = [subprocess.Popen(words, stdout=subprocess.PIPE, text=True) for _ in range(2)]
    assert all("right in 4.14 and 4.77" in run.communicate()[0] for run in runs)
    assert cached(tmp_path) == ["opencv-4.77"]


def test_what_cannot_be_installed_gives_one_error_and_leaves_nothing(wheels, model, tmp_path):
    write_wheel(wheels, "4.78.0", source="raise ImportError('libc is too old')")
    with pytest.raises(MissingExtraError, match="libc is too old"):
        check_in("4.78", model)
    with pytest.raises(MissingExtraError, match="no wheel for Python"):
        check_in("4.79", model)
    assert not cached(tmp_path) and not model.with_name("small.onnx").exists()


def test_an_index_that_does_not_answer_is_named(wheels, model, monkeypatch):
    import socket

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))  # it does not listen, so it refuses
        monkeypatch.delenv("PIP_NO_INDEX")
        monkeypatch.delenv("PIP_FIND_LINKS")
        monkeypatch.setenv("PIP_INDEX_URL", f"http://127.0.0.1:{closed.getsockname()[1]}/")
        monkeypatch.setenv("PIP_RETRIES", "0")
        monkeypatch.setenv("NO_PROXY", "127.0.0.1")
        with pytest.raises(MissingExtraError, match="cannot be reached"):
            check_in("4.77", model)


def test_an_interrupted_installation_is_not_used(wheels, model, tmp_path, monkeypatch):
    install = opencv_installs._install

    def interrupted(release, scratch):
        install(release, scratch)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(opencv_installs, "_install", interrupted)
        check_in("4.77", model)
    assert not cached(tmp_path)


def test_a_cache_that_cannot_be_written_is_named(wheels, model, tmp_path):
    (tmp_path / "cache").write_text("a file, where a folder is needed")
    with pytest.raises(OutputError, match=r"cannot be installed in .*cache"):
        check_in("4.77", model)


@pytest.mark.parametrize("release", ["4", "latest", "4.10; rm", "--pre", 4.10])
def test_only_a_release_can_be_named(release):
    with pytest.raises(UsageError, match="opencv"):
        ShrinkOptions(opencv=release)

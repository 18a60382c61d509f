"""Installing a release of OpenCV into the user's cache folder, apart from their environment."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import tempfile
import time
from collections.abc import Iterator
from importlib import metadata
from pathlib import Path

import platformdirs

from graphhalf.core.releases import version_key
from graphhalf.errors import GraphhalfError, MissingExtraError, OutputError, gist
from graphhalf.support import optional
from graphhalf.support.progress import Progress
from graphhalf.support.staging import alone_in

_DISTRIBUTIONS = (
    *("opencv-python-headless", "opencv-python"),
    *("opencv-contrib-python-headless", "opencv-contrib-python"),
)
_FIRST_FOR_NUMPY_2 = (4, 10)
_UNFINISHED, _SECONDS_UNTIL_ABANDONED = ".unfinished-", 24 * 3600
_DISK_FULL = re.compile(r"No space left|not enough space|quota exceeded", re.IGNORECASE)
_NO_NETWORK = re.compile(
    r"ConnectionError|ConnectTimeout|ProxyError|SSLError|timed out|Failed to fetch|Retrying"
    r"|error sending request|network (was|is) (disabled|unreachable)|from versions: none",
    re.IGNORECASE,
)
_NO_WHEEL = re.compile(r"No matching distribution|No solution found|ResolutionImpossible")


def is_installed(release: str) -> bool:
    """Returns whether this Python's own OpenCV is of that release."""
    versions = {each.version for x in _DISTRIBUTIONS for each in metadata.distributions(name=x)}
    return len(versions) == 1 and versions.pop().startswith(f"{release}.")


def packages_of(release: str, progress: Progress) -> Path:
    """Returns a folder that holds the release and its NumPy. The first call installs them.

    A folder gets its final name only once it works, so an interrupted run leaves no broken one.
    """
    python = f"{sys.implementation.cache_tag}-{sysconfig.get_platform()}"
    cache = platformdirs.user_cache_path("graphhalf", appauthor=False).absolute()
    if (folder := cache / f"opencv-{release}-{python}").is_dir():
        return folder
    progress(f"Installing OpenCV {release}", 0, 1)
    try:
        cache.mkdir(parents=True, exist_ok=True)
        with alone_in(cache):
            if not folder.is_dir():  # another run may have installed it while this one waited
                _remove_abandoned(cache)
                with tempfile.TemporaryDirectory(prefix=_UNFINISHED, dir=cache) as scratch:
                    _install(release, Path(scratch)).rename(folder)
    except OSError as error:
        if not folder.is_dir():
            raise _cannot_write(release, cache, error.strerror or str(error)) from error
    return folder


def command_for(packages: Path) -> tuple[list[str], dict[str, str]]:
    """Returns the command and the environment for a Python that sees only these packages."""
    return [sys.executable, "-S", "-s"], {**os.environ, "PYTHONPATH": str(packages)}


def _install(release: str, scratch: Path) -> Path:
    wanted = [f"{_DISTRIBUTIONS[0]}=={release}.*"]
    wanted += ["numpy<2"] if version_key(release) < _FIRST_FOR_NUMPY_2 else []
    logs = []
    for number, installer in enumerate(_installers()):
        target = scratch / str(number)
        done = _run([*installer, "--only-binary", ":all:", "--target", str(target), *wanted])
        if not done.returncode:
            python, environment = command_for(target)
            done = _run([*python, "-c", "import cv2.dnn"], environment, folder=scratch)
        if not done.returncode:
            return target
        logs.append(done.stdout)
    raise _explained(release, scratch.parent, logs)


def _installers() -> Iterator[list[str]]:
    """Yields each installer that the user has. Both read the user's own settings."""
    if optional.is_installed("pip"):
        quiet = ["--no-input", "--disable-pip-version-check", "--no-warn-conflicts"]
        yield [sys.executable, "-m", "pip", "install", "--no-user", *quiet]
    if uv := shutil.which("uv"):
        yield [uv, "pip", "install", "--python", sys.executable]


def _run(
    command: list[str], environment: dict[str, str] | None = None, folder: Path | None = None
) -> subprocess.CompletedProcess[str]:
    return subprocess.run(
        command,
        env=environment,
        cwd=folder,
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        errors="replace",
    )


def _explained(release: str, cache: Path, logs: list[str]) -> GraphhalfError:
    log, python = "\n".join(logs), sysconfig.get_python_version()
    if _DISK_FULL.search(log):
        return _cannot_write(release, cache, "the disk is full")
    if not logs:
        cause = "this Python has no pip, and uv is not on the PATH. Install one of them"
    elif _NO_NETWORK.search(log):
        cause = "the package index cannot be reached, or offers no OpenCV. Check your connection"
    elif _NO_WHEEL.search(log):
        cause = f"it has no wheel for Python {python} on this system. Check the release's number"
    else:
        last_line = logs[0].strip().rpartition("\n")[2]
        cause = f"{gist(Exception(last_line), 200)}. Check the settings of pip or uv"
    return MissingExtraError(
        f"OpenCV {release} cannot be installed: {cause}, or name a Python that has this release "
        "with --opencv-python."
    )


def _cannot_write(release: str, cache: Path, cause: str) -> OutputError:
    return OutputError(
        f"OpenCV {release} cannot be installed in {cache} ({cause}). It needs about 300 MB there, "
        "and 100 MB among the temporary files. Free that space, or use --opencv-python."
    )


def _remove_abandoned(cache: Path) -> None:
    """Removes what a run that was killed has left behind."""
    for folder in cache.glob(f"{_UNFINISHED}*"):
        if time.time() - folder.stat().st_mtime > _SECONDS_UNTIL_ABANDONED:
            shutil.rmtree(folder, ignore_errors=True)

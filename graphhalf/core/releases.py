"""The releases of OpenCV."""

import re
from importlib.util import find_spec
from pathlib import Path

FIRST_WITHOUT_IMPORTER = (5, 1)
USE_ONNX = "Write ONNX instead: --output model.onnx"


def parse_version(text: str) -> tuple[int, int] | None:
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else None


def installed_version() -> tuple[int, int] | None:
    """Read from the wheel's own file, since importing OpenCV takes longer than most jobs."""
    spec = find_spec("cv2")
    file = Path(spec.origin).with_name("version.py") if spec and spec.origin else None
    return parse_version(file.read_text()) if file and file.is_file() else None

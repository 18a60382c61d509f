"""What to tell the user of OpenCV: where the result runs, where not and why, and how to feed it."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace

from graphhalf.core import releases
from graphhalf.core.data_files import A_DATA_FILE
from graphhalf.core.file_kinds import FileKind
from graphhalf.core.releases import (
    ONE_AT_A_TIME,
    RELEASES,
    UNKNOWN,
    WRONG,
    Finding,
    InputLayout,
    OpenCVCompatibility,
)
from graphhalf.results import Verification
from graphhalf.support.text import joined, shape_text

_CHECK = "--verify finds out; add --opencv-python for each release that you deploy on."
_IN_THE_CHECK = "the check"


def after_check(
    compatibility: OpenCVCompatibility, result: Verification | None, has_own_text_graph: bool
) -> OpenCVCompatibility:
    """Running a release outweighs the table, unless it was only compared with itself."""
    findings = dict(compatibility.findings)
    for check in result.runtimes if result else ():
        release = releases.release_of(check.version or "")
        if check.runtime != "opencv" or release not in RELEASES:
            continue
        if check.status != "passed":
            if release not in findings or findings[release].verdict != WRONG:
                findings[release] = Finding(WRONG, "", _IN_THE_CHECK)
        elif release not in compatibility.releases and (
            has_own_text_graph or check.reference != "opencv"
        ):
            del findings[release]
    return replace(compatibility, findings=findings)


def notes_on(compatibility: OpenCVCompatibility, kind: FileKind) -> Iterator[str]:
    """A sentence for each reason why a release is not promised, and how to feed the inputs."""
    groups: defaultdict[Finding, list[str]] = defaultdict(list)
    for release in (release for release in RELEASES if release in compatibility.findings):
        groups[compatibility.findings[release]].append(release)
    doubts = [
        found for found in groups if found.verdict != ONE_AT_A_TIME and found.variant not in _FILES
    ]
    for found in doubts:
        yield _sentence(found, groups[found])
    if doubts and compatibility.remedy:
        yield compatibility.remedy
    elif any(found.verdict == UNKNOWN for found in doubts):
        yield f"{_CHECK} {kind.opencv_alternative or ''}".strip()
    elif doubts and kind.opencv_alternative:
        yield kind.opencv_alternative
    for found in (found for found in groups if found not in doubts):
        yield _sentence(found, groups[found])
    for tensor in compatibility.inputs if compatibility.releases else ():
        yield _how_to_feed(tensor, compatibility.releases)


_FILES = {
    "a .pb": f"reads no .pb. {releases.USE_ONNX}",
    "an ONNX file": "is too old for these ONNX files. Write a .pb for it.",
    A_DATA_FILE: "cannot read a data file. Get under 2 GB for those, as --dtype uint8 may.",
}


def _sentence(found: Finding, names: Sequence[str]) -> str:
    subject, place = f"OpenCV {joined(names)}", f"{found.node} ({found.variant})"
    if found.variant in _FILES:
        return f"{subject} {_FILES[found.variant]}"
    if found.variant == _IN_THE_CHECK:
        return f"{subject} did not run it rightly in the check."
    if found.verdict == ONE_AT_A_TIME:
        return f"Give {subject} a batch of one only, because of {place}."
    if found.verdict == WRONG:
        return f"{subject} would refuse or miscompute {place}."
    return f"graphhalf cannot tell whether {subject} can compute {place}."


def _how_to_feed(tensor: InputLayout, promised: Sequence[str]) -> str:
    shape = tensor.shape or ()
    if tensor.is_transposed:
        sizes = shape_text((shape[0], shape[-1], *shape[1:-1]))
        return f"The input {tensor.name} takes NCHW, as blobFromImage gives it: {sizes}."
    note = f"The input {tensor.name} takes {shape_text(tensor.shape)}, as the original does."
    if len(shape) == 3 and (old := [name for name in promised if name in ("4.5", "4.10")]):
        note += f" In OpenCV {joined(old)}, pass it as cv2.Mat(x, wrap_channels=False)."
    return note

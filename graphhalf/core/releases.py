"""The releases of OpenCV, and in which of them a model is known to run."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

RELEASES = ("4.5", "4.10", "4.14", "5.0", "5.1")
FIRST_WITHOUT_IMPORTER = (5, 1)
USE_ONNX = "Write ONNX instead: --output model.onnx"

RIGHT, ONE_AT_A_TIME, WRONG, UNKNOWN = "y", "1", "n", "?"
"""What a table of forms says of a form in one release."""


class Finding(NamedTuple):
    """The first node that keeps a release from being simply right."""

    verdict: str
    node: str
    variant: str


class InputLayout(NamedTuple):
    name: str
    shape: tuple[int | None, ...] | None
    """As the original takes it."""
    is_transposed: bool
    """Whether OpenCV takes it channels first instead."""


@dataclass(frozen=True)
class OpenCVCompatibility:
    findings: Mapping[str, Finding]
    """By release. One without a finding runs the model rightly."""
    remedy: str | None = None
    """For the releases that read such a file, but are not promised."""
    inputs: Sequence[InputLayout] = ()

    @property
    def releases(self) -> tuple[str, ...]:
        doubted = {name for name, found in self.findings.items() if found.verdict != ONE_AT_A_TIME}
        return tuple(release for release in RELEASES if release not in doubted)


def read_table(text: str) -> dict[str, str]:
    """Each line has one verdict for each release, and then the forms that it holds for."""
    lines = (line.split(maxsplit=1) for line in text.strip().splitlines() if line.strip())
    return {variant: verdicts for verdicts, variants in lines for variant in variants.split(" | ")}


def findings_for(
    variants: Iterable[tuple[str, str]], table: Mapping[str, str]
) -> OpenCVCompatibility:
    """Looks up the variant of each node. One that is not in the table is unknown."""
    findings: dict[str, Finding] = {}
    gravity, seen = [RIGHT, ONE_AT_A_TIME, UNKNOWN, WRONG].index, set()
    for node, variant in variants:
        if variant not in seen:
            seen.add(variant)
            for release, verdict in zip(RELEASES, table.get(variant, UNKNOWN * 5), strict=True):
                if gravity(verdict) > gravity(
                    findings[release].verdict if release in findings else RIGHT
                ):
                    findings[release] = Finding(verdict, node, variant)
    return OpenCVCompatibility(findings)


def release_of(version: str) -> str:
    return ".".join(version.split(".")[:2])


def parse_version(text: str) -> tuple[int, int] | None:
    found = re.search(r"(\d+)\.(\d+)", text)
    return (int(found[1]), int(found[2])) if found else None

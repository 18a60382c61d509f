"""The releases of OpenCV, their known faults, and the state of a model in each of them."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from graphhalf.results import ReleaseResult

RELEASES = ("4.5", "4.10", "4.14", "5.0", "5.1")
FIRST_WITHOUT_IMPORTER = (5, 1)
"""From this release on, OpenCV reads no `.pb`."""


class KnownFault(NamedTuple):
    """Something in a model that a release is known to refuse or to miscompute."""

    node: str | None
    problem: str
    is_silent: bool
    """True if it gives wrong numbers and no error. A check can miss that, so it never clears it."""
    remedy: str | None = None


class InputLayout(NamedTuple):
    """How OpenCV takes one input."""

    name: str
    shape: tuple[int | None, ...] | None
    """In the original's order of axes."""
    is_transposed: bool
    """True if OpenCV takes the input with its channels first instead."""


@dataclass(frozen=True)
class OpenCVCompatibility:
    """What is known about a model in OpenCV without running it. None of it claims a release."""

    faults: Mapping[str, KnownFault] = field(default_factory=dict)
    """The first known fault in each release that has one."""
    suspects: Mapping[str, str] = field(default_factory=dict)
    """For each release, the node that is the likeliest cause if a run fails."""
    remedy: str | None = None
    """What to change if a release fails."""
    inputs: Sequence[InputLayout] = ()
    gives_images: bool = False
    """True if an output is an image of more than one pixel."""

    def fault_in(self, release: str) -> KnownFault | None:
        """Returns the known fault. An unlisted release has that of the listed one before it."""
        earlier = [each for each in RELEASES if version_key(each) <= version_key(release)]
        return self.faults.get(earlier[-1] if earlier else RELEASES[0])


def release_states(
    readers: Iterable[str], compatibility: OpenCVCompatibility, ran: Iterable[ReleaseResult] = ()
) -> tuple[ReleaseResult, ...]:
    """Returns the state of each release that reads the file, has a known fault or was run."""
    states = {release: ReleaseResult(release, "not_checked") for release in readers}
    for release, fault in compatibility.faults.items():
        states[release] = as_failure(release, fault, compatibility)
    # Of two builds of one release, the one that fails counts.
    for result in sorted(ran, key=lambda result: result.state == "failing"):
        if result.state != "not_checked" or result.release not in compatibility.faults:
            states[result.release] = result
    return tuple(states[release] for release in sorted(states, key=version_key))


def as_failure(
    release: str, fault: KnownFault, compatibility: OpenCVCompatibility, version: str | None = None
) -> ReleaseResult:
    """Returns the state of a release that has a known fault."""
    remedy = fault.remedy or compatibility.remedy
    return ReleaseResult(release, "failing", version, fault.node, fault.problem, remedy)


def release_of(version: str) -> str:
    """Returns `4.10` for `4.10.0`."""
    return ".".join(version.split(".")[:2])


def version_key(version: str) -> tuple[int, ...]:
    """Returns the major and the minor number of a version, by which releases are ordered."""
    return tuple(map(int, re.findall(r"\d+", version)[:2]))

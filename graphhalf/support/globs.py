"""Matching the globs of `--keep` against names."""

from collections.abc import Collection, Iterable, Sequence
from fnmatch import fnmatchcase

from graphhalf.errors import did_you_mean


def matches(name: str, globs: Iterable[str]) -> bool:
    """Returns whether a name equals or matches any of the globs."""
    # A pasted name may hold brackets, which as a glob would not match itself.
    return any(name == glob.removesuffix(":0") or fnmatchcase(name, glob) for glob in globs)


def unmatched_warnings(globs: Sequence[str], names: Collection[str]) -> list[str]:
    """Returns a warning for each glob that matches none of the names."""
    return [
        f"--keep {glob} matches no weight.{did_you_mean(glob, names)}"
        for glob in globs
        if not any(matches(name, [glob]) for name in names)
    ]

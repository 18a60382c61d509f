"""Trains the codebooks of graphhalf/precision/codebooks.py: `python tools/make_codebooks.py FILE`.

Plan files hold indices into the released codebooks, so new ones need a new version of that format.
"""

import sys
from pathlib import Path

import numpy as np

DIMENSIONS, ENTRIES, UNIT = (2, 3, 4, 8), 256, 16
DEGREES_OF_FREEDOM = 8  # trained kernels have heavier tails than a normal distribution
ROUNDS = [20_000] * 150 + [200_000] * 12  # the number of vectors drawn in each


def trained(dimension: int, rng: np.random.Generator) -> np.ndarray:
    """Runs Lloyd's algorithm on Student's t distribution, with a variance of one."""

    def draw(count: int) -> np.ndarray:
        values = rng.standard_t(DEGREES_OF_FREEDOM, (count, dimension))
        return (values * (1 - 2 / DEGREES_OF_FREEDOM) ** 0.5).astype(np.float32)

    entries = draw(ENTRIES) * np.float32(1.3 if dimension < 4 else 0.7)
    for count in ROUNDS:
        vectors = draw(count)
        nearest = (vectors @ entries.T - np.square(entries).sum(axis=1) / 2).argmax(axis=1)
        sums = np.stack([np.bincount(nearest, part, ENTRIES) for part in vectors.T], axis=1)
        members = np.bincount(nearest, minlength=ENTRIES)[:, None]
        entries = ((sums + entries) / (members + 1)).astype(np.float32)
    entries = entries[np.argsort(np.square(entries).sum(axis=1))]
    return np.rint(UNIT * entries.T).clip(-127, 127).astype(np.int8)


if __name__ == "__main__":
    generator = np.random.default_rng(0)
    Path(sys.argv[1]).write_bytes(b"".join(trained(n, generator).tobytes() for n in DIMENSIONS))

"""What the fuzzers share. Tests import them too, without atheris."""

import random
import sys
import tempfile
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path


def instrumented(module_name: str) -> AbstractContextManager:
    if module_name != "__main__":
        return nullcontext()
    import atheris

    return atheris.instrument_imports(["graphhalf"])


def run(
    seeds: Sequence[bytes],
    read: Callable[[bytes, Path], bool],
    mutate: Callable[[bytes, random.Random], bytes] | None = None,
) -> None:
    """`read` gets an input and a scratch folder. Whatever it raises is a finding.

    `mutate` knows the format, and takes turns with the fuzzer's own changes to bytes.
    """
    import atheris

    def mutator(data: bytes, most: int, seed: int) -> bytes:
        if mutate and seed % 2:
            return mutate(data, random.Random(seed))[:most]
        return atheris.Mutate(data, most)

    with tempfile.TemporaryDirectory() as corpus, tempfile.TemporaryDirectory() as folder:
        for number, seed in enumerate(seeds):
            Path(corpus, str(number)).write_bytes(seed)
        limits = ["-max_len=32768", "-timeout=5", "-rss_limit_mb=1024"]
        arguments = [sys.argv[0], corpus, *limits, *sys.argv[1:]]
        atheris.Setup(arguments, lambda data: read(data, Path(folder)), custom_mutator=mutator)
        atheris.Fuzz()

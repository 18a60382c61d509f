"""Fuzzes the reader of labels: `python -m fuzz.labels -max_total_time=600`."""

from pathlib import Path

from fuzz import engine

with engine.instrumented(__name__):
    from graphhalf.errors import InputError
    from graphhalf.verification.labels import labelled
    from graphhalf.verification.samples import Sample

SAMPLES = [Sample(name, dict, Path(name)) for name in ("a/1.jpg", "b/1.jpg", "b/c d.png")]


def seeds() -> list[bytes]:
    tables: tuple[str, ...] = (
        "file,label\na/1.jpg,3\nb/1.jpg,4\n",
        ';name;class\r\n0;"c d";1,0\r\n1;b\\1.jpg;2',
    )
    tables += ("id,file,fold,label\n0,a/1.jpg,1,3\n1,b/1.jpg,0,4\n",)
    return [table.encode(encoding) for table in tables for encoding in ("utf-8", "utf-16")]


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted. Then no sample lacks a label without a warning."""
    (path := folder / "labels.csv").write_bytes(data)
    try:
        samples, warnings = labelled(SAMPLES, path)
    except InputError:
        return False
    assert warnings or all(sample.labels for sample in samples)
    return True


if __name__ == "__main__":
    engine.run(seeds(), read)

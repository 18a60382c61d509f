"""Fuzzes everything that reads a checkpoint without TensorFlow. It needs `pip install atheris`.

    python -m fuzz.checkpoint_index -max_total_time=600

An input's first byte chooses the layer that the rest stands for. The layers around it are built
with correct checksums, so that mutations reach the code behind them.
"""

from contextlib import nullcontext, suppress
from pathlib import Path
from unittest import mock

from fuzz import engine

# Tracing the checksum's loop would take most of the time, and guide nothing.
with engine.instrumented(__name__):
    from graphhalf.checkpoint import table
    from graphhalf.checkpoint.catalog import read_catalog
    from graphhalf.checkpoint.object_graph import without_keys
    from graphhalf.errors import InputError
    from tests.checkpoint.tables import TESTDATA, block_of, records_of, table_of, write_object_graph

WHOLE_INDEX, INDEX_BLOCK, OLD_FORMAT_HEADER, OBJECT_GRAPH, STATE_FILE = LAYERS = range(5)

_DATA = (TESTDATA / "objects" / "ckpt-1.data-00000-of-00001").read_bytes()


def seeds() -> list[bytes]:
    indexes = sorted(TESTDATA.glob("*/*.index"))
    layered = [
        *((WHOLE_INDEX, path.read_bytes()) for path in indexes),
        *((INDEX_BLOCK, block_of(records_of(path))) for path in indexes),
        (OLD_FORMAT_HEADER, records_of(TESTDATA / "single_file" / "model.ckpt-7")[0][1]),
        (OBJECT_GRAPH, read_catalog(TESTDATA / "objects").index.object_graph),
        (STATE_FILE, (TESTDATA / "named" / "checkpoint").read_bytes()),
    ]
    return [bytes([layer]) + content for layer, content in layered]


def read(data: bytes, folder: Path) -> bool:
    """Whether the input was accepted. Any error but InputError is a finding."""
    for file in folder.iterdir():
        file.unlink()
    layer, content = data[0] % len(LAYERS) if data else 0, data[1:]
    _write(layer, content, folder / "model.ckpt-7")
    # A whole file cannot be sealed again once its footer is mutated, so any checksum passes there.
    any_checksum = mock.patch.object(table, "masked_crc32c", lambda _: mock.ANY)
    with suppress(InputError), any_checksum if layer == WHOLE_INDEX else nullcontext():
        catalog = read_catalog(folder)
        for entry in catalog.index.entries.values():
            assert entry.pieces() and 0 <= entry.bytes < 2**50
        if catalog.index.object_graph is not None:
            without_keys(catalog.index.object_graph, catalog.keys_by_name())
        return True
    return False


def _write(layer: int, content: bytes, prefix: Path) -> None:
    if layer == OLD_FORMAT_HEADER:
        prefix.write_bytes(table_of(block_of([(b"", content)])))
    elif layer == OBJECT_GRAPH:
        write_object_graph(prefix, content)
    elif layer == STATE_FILE:
        prefix.with_name("checkpoint").write_bytes(content)
        write_object_graph(prefix, b"\n\0")
    else:
        Path(f"{prefix}.index").write_bytes(content if layer == WHOLE_INDEX else table_of(content))
        Path(f"{prefix}.data-00000-of-00001").write_bytes(_DATA)


if __name__ == "__main__":
    engine.run(seeds(), read)

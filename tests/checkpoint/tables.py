"""Writing index files by hand, with correct checksums around any content."""

from pathlib import Path

from graphhalf.checkpoint.footer import FOOTER_BYTES, MAGIC
from graphhalf.checkpoint.schema import MESSAGES
from graphhalf.checkpoint.table import masked_crc32c, read_table
from graphhalf.support.protos import encode_varint

TESTDATA = Path(__file__).resolve().parents[2] / "testdata" / "checkpoint"
HEADER = (b"", MESSAGES["BundleHeaderProto"](num_shards=1).SerializeToString())


def block_of(records):
    entries = (
        b"\0" + encode_varint(len(key)) + encode_varint(len(value)) + key + value
        for key, value in records
    )
    return b"".join(entries) + bytes(4) + (1).to_bytes(4, "little")


def table_of(block, handles=None, compression=b"\0"):
    """A table of one data block. `handles` replaces the (offset, size) that point to it."""
    data = _sealed(block + compression)
    listing = block_of(
        (b"\xff", encode_varint(offset) + encode_varint(size))
        for offset, size in handles or [(0, len(block))]
    )
    footer = b"\0\0" + encode_varint(len(data)) + encode_varint(len(listing))
    return data + _sealed(listing + b"\0") + footer.ljust(FOOTER_BYTES - len(MAGIC), b"\0") + MAGIC


def records_of(path):
    with path.open("rb") as stream:
        return list(read_table(stream, largest_block=2**20))


def write_object_graph(prefix, graph):
    """A checkpoint that holds nothing but `graph`."""
    length = len(graph).to_bytes(4, "little")
    content = masked_crc32c(length).to_bytes(4, "little") + graph
    data = encode_varint(len(graph)) + content
    entry = MESSAGES["BundleEntryProto"](
        dtype=7, size=len(data), crc32c=masked_crc32c(length + content)
    )
    records = [HEADER, (b"_CHECKPOINTABLE_OBJECT_GRAPH", entry.SerializeToString())]
    Path(f"{prefix}.index").write_bytes(table_of(block_of(records)))
    Path(f"{prefix}.data-00000-of-00001").write_bytes(data)


def _sealed(content):
    return content + masked_crc32c(content).to_bytes(4, "little")

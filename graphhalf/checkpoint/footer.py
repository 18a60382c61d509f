"""The footer of a checkpoint's index, by which a file is recognized with few imports."""

import os
from typing import BinaryIO

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
FOOTER_BYTES = 48


def is_table(stream: BinaryIO) -> bool:
    """Returns whether the stream ends with the magic number of a checkpoint's index."""
    if stream.seek(0, os.SEEK_END) < FOOTER_BYTES:
        return False
    stream.seek(-len(MAGIC), os.SEEK_END)
    return stream.read() == MAGIC

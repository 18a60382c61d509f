"""The end of a checkpoint's index, by which it is recognized without loading what reads it."""

import os
from typing import BinaryIO

MAGIC = (0xDB4775248B80FB57).to_bytes(8, "little")
FOOTER_BYTES = 48


def is_table(stream: BinaryIO) -> bool:
    if stream.seek(0, os.SEEK_END) < FOOTER_BYTES:
        return False
    stream.seek(-len(MAGIC), os.SEEK_END)
    return stream.read() == MAGIC

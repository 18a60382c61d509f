"""Bounds on a checkpoint's index, far above what real models need."""

INDEX_BYTES = 128 * 2**20
ENTRIES = 1_000_000  # tensors and their slices; also the objects of an object graph
KEY_BYTES = 4096
NAME_BYTES = 256 * 2**20  # of all keys together, which the index stores compressed
RECORD_BYTES = 16 * 2**20  # of one tensor's description, or of all those in an old-format file
SHARDS = 99_999  # their file names have five digits
OBJECT_GRAPH_BYTES = 32 * 2**20
OLD_FORMAT_BLOCK_BYTES = 2**31  # there, the index shares a block with a tensor
STATE_FILE_BYTES = 4 * 2**20

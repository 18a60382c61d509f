"""Bounds on a checkpoint's index, far above what real models need."""

INDEX_BYTES = 128 * 2**20
ENTRIES = 1_000_000  # tensors and their slices
KEY_BYTES = 4096
RECORD_BYTES = 4 * 2**20  # of one tensor, with the list of its slices
NAME_BYTES = 256 * 2**20  # of all names together, which the index stores compressed
SHARDS = 99_999  # their file names have five digits
OBJECT_GRAPH_BYTES = 128 * 2**20
SINGLE_FILE_BLOCK_BYTES = 2**31  # in the old format, the index shares a block with a tensor
STATE_FILE_BYTES = 4 * 2**20

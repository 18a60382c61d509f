"""Bounds on input, far above what real models need, so that a damaged file is refused quickly."""

GRAPH_FILE_BYTES = 2**31 - 1  # protobuf's own limit
TEXT_GRAPH_BYTES = 256 * 2**20
STRUCTURE_BYTES = 512 * 2**20  # of a graph, without its large tensors
NODES = 1_000_000  # functions included
ONNX_NODES = 500_000  # and as many initializers; onnx-ir takes some kilobytes for each
ONNX_FILE_BYTES = 2**31 - 2**10  # the most to write: protobuf's parsers stop just short of 2 GB
FIELDS_SCANNED = 8_000_000
NESTING = 100  # of messages; protobuf holds binary files to the same depth
TENSOR_RANK = 254  # TensorFlow's own limit
DECLARED_TENSOR_VALUES = 2**40
EXPANDED_TENSOR_VALUES = 2**29  # of a tensor that has to be held in memory
PLAN_FILE_BYTES = 512 * 2**20

"""The two kinds of file that graphhalf writes, and what each can hold."""

from typing import NamedTuple


class FileKind(NamedTuple):
    """A format that a shrunk model can have."""

    suffix: str
    description: str
    runtime: str
    """The runtime that the format is made for."""
    opencv_reader: str
    fewest_bits: int
    holds_bfloat16: bool
    takes_text_graph: bool
    """True if OpenCV can load it together with a text graph."""
    opencv_takes_integers: bool
    opencv_feeds_defaults: bool
    """True if OpenCV can feed an input that has a default value."""
    opencv_alternative: str | None = None
    """What to write instead, if OpenCV cannot run the file."""


GRAPH_FILE = FileKind(
    suffix=".pb",
    description="a .pb",
    runtime="tensorflow",
    opencv_reader="readNetFromTensorflow",
    fewest_bits=8,
    holds_bfloat16=True,
    takes_text_graph=True,
    opencv_takes_integers=False,
    opencv_feeds_defaults=True,
    opencv_alternative="Try ONNX, which OpenCV reads more of: --output model.onnx",
)
ONNX_FILE = FileKind(
    suffix=".onnx",
    description="an ONNX model",
    runtime="onnxruntime",
    opencv_reader="readNetFromONNX",
    fewest_bits=2,
    holds_bfloat16=False,
    takes_text_graph=False,
    opencv_takes_integers=True,
    opencv_feeds_defaults=False,
)

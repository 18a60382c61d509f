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
    opencv_releases: tuple[str, ...]
    """The releases that `--opencv all` stands for."""
    opencv_moves_channels: bool
    """True if OpenCV may give an image with its channels first, where the file has them last."""
    opencv_takes_integers: bool
    opencv_feeds_defaults: bool
    """True if OpenCV can feed an input that has a default value."""


GRAPH_FILE = FileKind(
    suffix=".pb",
    description="a .pb",
    runtime="tensorflow",
    opencv_reader="readNetFromTensorflow",
    fewest_bits=8,
    holds_bfloat16=True,
    takes_text_graph=True,
    opencv_releases=("4.10", "4.14", "5.0"),
    opencv_moves_channels=True,
    opencv_takes_integers=False,
    opencv_feeds_defaults=True,
)
ONNX_FILE = FileKind(
    suffix=".onnx",
    description="an ONNX model",
    runtime="onnxruntime",
    opencv_reader="readNetFromONNX",
    fewest_bits=2,
    holds_bfloat16=False,
    takes_text_graph=False,
    opencv_releases=("4.10", "4.14", "5.0", "5.1"),
    opencv_moves_channels=False,
    opencv_takes_integers=True,
    opencv_feeds_defaults=False,
)

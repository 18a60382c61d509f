"""Before opset 11 a linear Resize or Upsample cannot name its coordinates, and OpenCV guesses."""

from collections.abc import Iterator

from graphhalf.onnx.opencv.editor import Editor, label_of
from graphhalf.onnx.opencv.opsets import raise_opset_to_11
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.opencv.resizing import resize_mode


def _apply(editor: Editor) -> Iterator[str]:
    nodes = editor.nodes(["Resize", "Upsample"]) if editor.opset < 11 else []
    labels = [label_of(node) for node in nodes if resize_mode(editor, node)[0] == "linear"]
    if labels and raise_opset_to_11(editor):
        yield from labels


REPAIR = Repair("old_resize", "written as a Resize of opset 11, with its coordinates", _apply)

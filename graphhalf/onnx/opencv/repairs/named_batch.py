"""If the batch axis of a matrix input has a name, OpenCV 4 takes every size to be open."""

from collections.abc import Iterator

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.shapes import sizes_of


def _apply(editor: Editor) -> Iterator[str]:
    for value in editor.graph.inputs:
        if value.shape is None or len(value.shape) != 2 or sizes_of(value)[0] is not None:
            continue
        if (unnamed := ir.Shape([None, value.shape[1]])) != value.shape:
            value.shape = unnamed
            yield value.name or ""


REPAIR = Repair("named_batch", "its batch axis stays open, without a name", _apply)

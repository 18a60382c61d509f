"""OpenCV 4 refuses a file that stores any tensor of booleans."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor
from graphhalf.onnx.opencv.repairs.repair import Repair
from graphhalf.onnx.values import stored_tensor


def _apply(editor: Editor) -> Iterator[str]:
    nodes = editor.nodes(["Constant"])
    for value in [*editor.graph.initializers.values(), *(node.outputs[0] for node in nodes)]:
        tensor = stored_tensor(value)
        if tensor is None or tensor.dtype != ir.DataType.BOOL or not editor.is_constant(value):
            continue
        name = value.name or ""
        if value.uses() and editor.attempt(editor.graph[0], partial(_rewrite, value=value)):
            yield name


def _rewrite(editor: Editor, first: ir.Node, value: ir.Value) -> bool:
    editor.add.begin(first, value.name or "")
    numbers = editor.add.cast(editor.add.constant(editor.values(value).astype(np.int8), "int8"))
    editor.replace_value(value, editor.add.cast(numbers, ir.DataType.BOOL))
    return True


REPAIR = Repair("boolean_constant", "stored as 8-bit integers behind a Cast", _apply)

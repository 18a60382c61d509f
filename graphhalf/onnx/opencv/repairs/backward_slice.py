"""OpenCV 4 refuses a Slice that steps backwards, such as turns BGR into RGB."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import python_slice
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    steps, x = editor.integers(node, "steps", 4), operand(node)
    if not steps or min(steps) > 0 or editor.is_from_shapes(x):
        return False
    starts, stops = (editor.values(value).tolist() for value in node.inputs[1:3])
    axes = editor.integers(node, "axes", 3) or range(len(steps))
    for axis, start, stop, step in zip(axes, starts, stops, steps, strict=True):
        if step > 0:
            x = editor.add.op("Slice", x, [start], [stop], [axis], [step])
            continue
        size = editor.size(x, axis)
        places = np.arange(size)[python_slice(start, stop, step, size)]
        if not places.size:
            return False
        x = editor.add.gather(x, places, axis % editor.rank(x))
    return editor.replace(node, x)


REPAIR = Repair("backward_slice", "written as a Gather", for_each_node(["Slice"], _rewrite))

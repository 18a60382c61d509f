"""OpenCV 4 refuses a ConvTranspose whose padding differs between the two sides of an axis."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.building import Builder
from graphhalf.onnx.opencv.repairs.repair import Editor, Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    pads = np.reshape(node.attributes.get_ints("pads", ()), (2, -1))
    if np.array_equal(*pads) or pads[0].min() < 0 or "output_padding" in node.attributes:
        return False
    if editor.opset < 10:  # Slice takes its bounds as inputs from then on
        return False
    even = pads.min(0).clip(0)
    starts, ends = pads - even
    node.attributes["pads"] = ir.AttrInt64s("pads", even.tolist() * 2)
    if ends.min() < 0:
        added = (-ends).clip(0).tolist()
        node.attributes["output_padding"] = ir.AttrInt64s("output_padding", added)
    if starts.any() or ends.max() > 0:
        whole, readers = node.outputs[0], list(node.outputs[0].uses())
        stops, axes = np.where(ends > 0, -ends, 2**31 - 1), 2 + np.arange(len(ends))
        cropped = Builder(editor.graph, node.name or "").op("Slice", whole, starts, stops, axes)
        for reader, position in readers:
            reader.replace_input_with(position, cropped)
        cropped.type, cropped.shape, whole.shape = whole.type, whole.shape, None
        if whole.is_graph_output():
            editor.graph.outputs[editor.graph.outputs.index(whole)] = cropped
            cropped.name, whole.name = whole.name, cropped.name
    return True


REPAIR = Repair(
    "transposed_padding",
    "padded evenly, and cropped afterwards",
    for_each_node(["ConvTranspose"], _rewrite),
)

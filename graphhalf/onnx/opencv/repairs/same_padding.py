"""OpenCV 5.0 computes SAME_UPPER padding wrongly, and OpenCV 4 does with dilations."""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.repairs.repair import Editor, Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    attributes = node.attributes
    if attributes.get_string("auto_pad") != "SAME_UPPER" or "kernel_shape" not in attributes:
        return False
    if set(attributes.get_ints("strides", ())) - {1}:  # the padding then depends on the size
        return False
    reach = np.subtract(attributes["kernel_shape"].as_ints(), 1)
    reach *= attributes.get_ints("dilations", ()) or 1
    del attributes["auto_pad"]
    pads = np.concatenate([reach // 2, reach - reach // 2])
    attributes["pads"] = ir.AttrInt64s("pads", pads.tolist())
    return True


REPAIR = Repair(
    "same_padding",
    "its padding is written out",
    for_each_node(["AveragePool", "Conv", "LpPool", "MaxPool"], _rewrite),
)

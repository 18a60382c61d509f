"""OpenCV 4's fast depthwise convolution, for windows of 3, misreads all but the usual padding."""

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.windows import pads_of, windows_of
from graphhalf.onnx.opencv.editor import Editor, operand, set_attributes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    kernels, channels, *lengths = editor.fixed_shape(node.inputs[1])
    if (kernels, channels) != (node.attributes.get_int("group", 1), 1):
        return False
    if lengths not in ([3], [3, 3]):
        return False
    windows = windows_of(node, editor.shape(node.inputs[0])[2:])
    pads, rank = pads_of(windows), len(windows)
    if not any(pads) or (rank == 2 and max(pads[:rank]) > 1):  # the fast path is not taken
        return False
    if max(pads) == 1 and all(x.size != 1 and x.dilation == 1 for x in windows):
        return False
    padded = editor.add.pad(operand(node), [0, 0, *pads[:rank], 0, 0, *pads[rank:]])
    set_attributes(node, pads=None, auto_pad=None)
    return editor.set_input(node, 0, padded)


REPAIR = Repair(
    "depthwise_padding", "its padding is a Pad before it", for_each_float_node(["Conv"], _rewrite)
)

"""With `ceil_mode`, OpenCV up to 5.0 can add a last window that holds nothing but padding.

OpenCV 5.0 also takes the part of a window that overhangs the padding for more padding.
"""

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.windows import POOLINGS, Window, pads_of, windows_of
from graphhalf.onnx.opencv.editor import Editor, set_attributes
from graphhalf.onnx.opencv.pooling import window_sizes
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    if not node.attributes.get_int("ceil_mode"):
        return False
    add, windows = editor.add, windows_of(node, editor.shape(node.inputs[0])[2:])
    pads, rank = pads_of(windows), len(windows)
    is_counted = bool(node.attributes.get_int("count_include_pad"))
    needed = [_padding_needed(window) for window in windows]
    if is_counted and not any(pads) and any(end != 0 for end in needed):
        set_attributes(node, count_include_pad=0)  # there is no padding to count
        _rewrite(editor, node)
        return True
    ends = [end for end in needed if end is not None]
    if len(ends) < rank:
        return False
    overhangs = np.subtract(ends, pads[rank:])
    # The repair of an average's padding goes on to count it in a file from PyTorch.
    will_count = node.op_type == "AveragePool" and editor.model.producer_name == "pytorch"
    is_miscounted = overhangs.max() > 0 and (is_counted or (will_count and any(pads)))
    if overhangs.min() >= 0 and not is_miscounted:
        return False
    pads[rank:] = np.maximum(ends, pads[rank:]).tolist()
    if not is_counted:
        return set_attributes(node, ceil_mode=None, auto_pad=None, pads=pads)
    result = add.like(node, node.inputs[0], ceil_mode=None, auto_pad=None, pads=pads)
    for axis, window in enumerate(windows, 2):
        wanted = window_sizes(window, rounds_up=True, with_pads=True)
        result = add.scale_along(result, window.length / wanted, axis)
    return editor.replace(node, result)


def _padding_needed(window: Window) -> int | None:
    """Returns how far the last window reaches beyond the input, or None if that size is open."""
    count = window.output_size(rounds_up=True)
    if count is None or window.size is None or window.pads is None:
        return None
    return (count - 1) * window.stride + window.reach + 1 - window.size - window.pads[0]


REPAIR = Repair(
    "ceil_mode", "its last window is settled by padding", for_each_node(POOLINGS, _rewrite)
)

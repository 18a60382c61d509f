"""OpenCV 4 fixes every size in a Squeeze or an Unsqueeze, and reads only some of their axes."""

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_node
from graphhalf.onnx.shapes import fed_inputs, sizes_of


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    x, shape = operand(node), editor.shape(node.outputs[0])
    if editor.is_from_shapes(x) or not shape:
        return False
    open_sizes = sum(not isinstance(size, int) for size in shape)
    if node.op_type == "Flatten":
        axis, rank = node.attributes.get_int("axis", 1), editor.rank(x)
        needs_reshape = axis == rank or (axis in (0, -rank) and open_sizes > 0)
    else:
        axes = editor.integers(node, "axes", 1)
        has_several = node.op_type == "Unsqueeze" and len(axes or ()) > 1
        if has_several and open_sizes > 1:
            return _unsqueeze_one_by_one(editor, node, sorted(n % len(shape) for n in axes or ()))
        needs_reshape = has_several or not axes or _has_only_open_batch(editor, open_sizes)
    return needs_reshape and editor.replace(node, editor.add.reshape(x, shape))


def _has_only_open_batch(editor: Editor, open_sizes: int) -> bool:
    """With other open sizes among the inputs, OpenCV 4 follows them through these ops itself."""
    inputs = [sizes_of(value) for value in fed_inputs(editor.graph)]
    return open_sizes == 1 and all(None not in sizes[1:] for sizes in inputs)


def _unsqueeze_one_by_one(editor: Editor, node: ir.Node, axes: list[int]) -> bool:
    x = operand(node)
    for axis in axes:
        if editor.opset < 13:
            x = editor.add.op("Unsqueeze", x, axes=[axis])
        else:
            x = editor.add.op("Unsqueeze", x, [axis])
    return editor.replace(node, x)


REPAIR = Repair(
    "squeezed_axes",
    "written as a Reshape, or one axis at a time",
    for_each_node(["Flatten", "Squeeze", "Unsqueeze"], _rewrite),
)

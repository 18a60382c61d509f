"""Only OpenCV 5.1 has LpPool and GlobalLpPool."""

import math

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.evaluation import settings_of
from graphhalf.onnx.opencv.editor import Editor, operand
from graphhalf.onnx.opencv.repairs.repair import Repair, for_each_float_node


def _rewrite(editor: Editor, node: ir.Node) -> bool:
    add, x, p = editor.add, operand(node), node.attributes.get_int("p") or 2
    powers = add.op("Pow", add.op("Abs", x), float(p))
    if node.op_type == "GlobalLpPool":
        sums = add.reduce("ReduceSum", powers, [*range(2, editor.rank(x))])
    else:
        settings = {name: value for name, value in settings_of(node).items() if name != "p"}
        if max(settings.get("dilations", [1])) == 1:
            settings.pop("dilations", None)
        if settings.get("ceil_mode") or ("dilations" in settings and editor.opset < 19):
            return False
        means = add.op("AveragePool", powers, count_include_pad=1, **settings)
        sums = add.op("Mul", means, float(math.prod(settings["kernel_shape"])))
    return editor.replace(node, add.op("Pow", sums, 1 / p))


REPAIR = Repair(
    "lp_pooling",
    "computed from a sum of powers",
    for_each_float_node(["GlobalLpPool", "LpPool"], _rewrite),
)

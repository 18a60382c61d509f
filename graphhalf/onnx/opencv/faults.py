"""The nodes that OpenCV miscomputes only for some values, which a check may not meet."""

from typing import NamedTuple

import onnx_ir as ir

from graphhalf.core.file_kinds import ONNX_FILE
from graphhalf.core.releases import KnownFault
from graphhalf.onnx.opencv.analysis.bounds import bounds_of
from graphhalf.onnx.opencv.analysis.static_values import StaticValues
from graphhalf.onnx.opencv.patterns import is_inside_correct_fusion
from graphhalf.onnx.values import graphs_of


class _Overflow(NamedTuple):
    releases: tuple[str, ...]
    above: int
    what: str = "values"


_OVERFLOWS = {
    "LogSoftmax": _Overflow(ONNX_FILE.opencv_releases, 87, "gaps between scores"),
    "Softplus": _Overflow(ONNX_FILE.opencv_releases, 88),
    "Tanh": _Overflow(("5.0",), 44),
}
_REMEDY = "Shrink the original with its repairs: without --no-repair, and without an older --plan."


def known_faults(model: ir.Model) -> dict[str, KnownFault]:
    """Returns the first such node for each release that has one."""
    known, faults = StaticValues(model, ()), dict[str, KnownFault]()
    for node in (node for graph in graphs_of(model) for node in graph):
        if (overflow := _OVERFLOWS.get(node.op_type)) and can_overflow(known, node):
            problem = f"its {node.op_type} overflows for {overflow.what} above {overflow.above}"
            remedy = _REMEDY if node.graph is model.graph else None  # no repair enters a subgraph
            fault = KnownFault(node.name or node.outputs[0].name, problem, True, remedy)
            faults = dict.fromkeys(overflow.releases, fault) | faults
    return faults


def can_overflow(known: StaticValues, node: ir.Node) -> bool:
    """Returns True if such a node may get a value that is too large for OpenCV."""
    low, high = bounds_of(known, node.inputs[0])
    largest = {"LogSoftmax": high - low, "Softplus": high, "Tanh": max(-low, high)}[node.op_type]
    return largest > _OVERFLOWS[node.op_type].above and not is_inside_correct_fusion(known, node)

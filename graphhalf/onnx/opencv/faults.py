"""The nodes that OpenCV miscomputes only for some values, which a check may not meet."""

from typing import NamedTuple

import onnx_ir as ir

from graphhalf.core.file_kinds import ONNX_FILE
from graphhalf.core.releases import KnownFault
from graphhalf.onnx.values import graphs_of


class _Overflow(NamedTuple):
    releases: tuple[str, ...]
    above: int


_OVERFLOWS = {"Softplus": _Overflow(ONNX_FILE.opencv_releases, 88), "Tanh": _Overflow(("5.0",), 44)}
_BOUNDED = ("Clip", "Cos", "HardSigmoid", "Min", "Sigmoid", "Sin", "Softmax", "Tanh")
_REMEDY = "Shrink the original with its repairs: without --no-repair, and without an older --plan."


def known_faults(model: ir.Model) -> dict[str, KnownFault]:
    """Returns the first such node for each release that has one."""
    faults: dict[str, KnownFault] = {}
    for node in (node for graph in graphs_of(model) for node in graph):
        if (overflow := _OVERFLOWS.get(node.op_type)) and not _is_bounded(node.inputs[0]):
            problem = f"its {node.op_type} overflows for values above about {overflow.above}"
            fault = KnownFault(node.name or node.outputs[0].name, problem, True, _REMEDY)
            faults = dict.fromkeys(overflow.releases, fault) | faults
    return faults


def _is_bounded(value: ir.Value | None) -> bool:
    source = value.producer() if value else None
    if source and source.op_type == "Softplus":  # as in Mish
        return _is_bounded(source.inputs[0])
    return source is not None and source.op_type in _BOUNDED

"""Spells out a Const that lists only its first values: OpenCV does not repeat the last one."""

from graphhalf.graphdef.editing import make_constant
from graphhalf.graphdef.graph import Graph

_LONGEST_SPELLED_OUT = 2**16


def spell_out_lists(graph: Graph) -> bool:
    listed = [
        constant
        for constant in graph.main.constants()
        if constant.dtype in ("float32", "int32") and constant.is_list
        if constant.count <= _LONGEST_SPELLED_OUT or not constant.is_compact
    ]
    is_changed = any(each.dtype == "float32" or each.count != 1 for each in listed)
    for constant in listed:
        make_constant(graph.main, constant.node, constant.values())
    return is_changed

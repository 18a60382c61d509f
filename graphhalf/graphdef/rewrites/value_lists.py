"""Expands a Const that lists only its first values: OpenCV does not repeat the last one."""

from graphhalf.graphdef.ir.editing import make_constant
from graphhalf.graphdef.ir.graph import Graph

_LONGEST_EXPANDED = 2**16


def expand_value_lists(graph: Graph) -> bool:
    """Stores the float32 and int32 lists in full, except very long ones that are compact."""
    listed = [
        constant
        for constant in graph.main.constants()
        if constant.dtype in ("float32", "int32") and constant.is_list
        if constant.count <= _LONGEST_EXPANDED or not constant.is_compact
    ]
    is_changed = any(each.dtype == "float32" or each.count != 1 for each in listed)
    for constant in listed:
        make_constant(graph.main, constant.node, constant.values())
    return is_changed

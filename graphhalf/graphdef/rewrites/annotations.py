"""Drops what only training, placement and debugging read, and attributes at their defaults."""

from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.schema import AttrValue, NodeDef
from graphhalf.graphdef.ir.scopes import remove_attrs

_NOTES = ("_class", "_output_shapes", "_user_specified_name", "_handle_dtypes", "_handle_shapes")
_FOR_GPUS = ("use_cudnn_on_gpu", "grad_a", "grad_b", "grad_x", "grad_y")


def drop_annotations(graph: Graph) -> bool:
    """Strips every node, and drops the graph's debug information."""
    size = graph.proto.ByteSize()
    for scope in graph.scopes.values():
        for node in scope.node_list:
            strip(node)
    graph.proto.ClearField("debug_info")
    return graph.proto.ByteSize() < size


def strip(node: NodeDef) -> None:
    """Removes a node's device, debug information and the attributes that inference ignores."""
    if not node.op.startswith("Placeholder"):  # an old graph may declare its shape nowhere else
        remove_attrs(node, *_NOTES, *_FOR_GPUS)
    if node.op in ("Conv2D", "Conv2DBackpropInput", "DepthwiseConv2dNative", "MaxPool"):
        remove_attrs(node, *(key for key, value in node.attr.items() if _is_usual(key, value)))
    for field in ("device", "experimental_debug_info"):
        node.ClearField(field)


def _is_usual(key: str, value: AttrValue) -> bool:
    return key in ("dilations", "explicit_paddings") and list(value.list.i) in ([], [1] * 4)

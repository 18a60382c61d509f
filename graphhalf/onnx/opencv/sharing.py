"""Undoing the merging of equal constants, where OpenCV 4 would misread the result.

Its importer reshapes or reorders some constants in place, which spoils them for other readers.
"""

from collections.abc import Mapping

import onnx_ir as ir

from graphhalf.onnx.opencv.fusions import Edge
from graphhalf.onnx.values import stored_tensor, value_names
from graphhalf.support.text import claim_name

_ELEMENTWISE = frozenset(
    (
        *("Add", "Div", "Equal", "Greater", "GreaterOrEqual", "Less", "LessOrEqual", "Max"),
        *("Mean", "Min", "Mod", "Mul", "Pow", "Sub", "Sum", "Where"),
    )
)


def separate_constants(model: ir.Model, earlier_names: Mapping[Edge, str]) -> None:
    """Gives each reader of such a constant the initializer that it had before, by its name."""
    taken = value_names(model)
    for value in list(model.graph.initializers.values()):
        tensor = stored_tensor(value)
        if tensor is None or tensor.dtype.is_string() or value.is_graph_input():
            continue
        if not _is_spoiled_by_sharing(value):
            continue
        readers: dict[str, list[Edge]] = {}
        for node, position in value.uses():
            name = earlier_names.get((node, position), value.name or "")
            readers.setdefault(name, []).append((node, position))
        del readers[value.name if value.name in readers else next(iter(readers))]
        for name, edges in readers.items():
            copy = ir.val(claim_name(name, taken), const_value=ir.tensor(tensor.numpy()))
            model.graph.register_initializer(copy)
            for node, position in edges:
                node.replace_input_with(position, copy)


def _is_spoiled_by_sharing(value: ir.Value) -> bool:
    ops = {node.op_type for node in value.consumers()}
    if "LSTM" in ops:
        return True
    is_index = any((node.op_type, position) == ("Gather", 1) for node, position in value.uses())
    if is_index:
        return ops != {"Gather"}
    return bool(ops & _ELEMENTWISE and ops - _ELEMENTWISE)

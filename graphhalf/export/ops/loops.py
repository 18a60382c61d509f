"""Checks of the lists that loops fill.

tf2onnx stacks the value of each step, and ignores the place in the list that it is written to.
"""

from collections.abc import Iterator
from typing import Any

import numpy as np

from graphhalf.export.ops.node import InexactError, Node, constant_of
from graphhalf.support.optional import require

_OUT_OF_ORDER = "it does not fill its list one place after another, from the first"


def check_list_writes(node: Node) -> None:
    """Refuses a loop, or a write in a TensorFlow 1 loop, that fills a list in another order."""
    if node.op == "TensorArrayWriteV3":
        if not _is_merged_counter(node.graph, node.inputs[1]):
            raise InexactError(_OUT_OF_ORDER)
    elif node.raw.is_while():
        body = _function(node, "body")
        for position, write in _writes(body):
            if _source(node.graph, node.inputs[position]).type == "TensorListFromTensor":
                raise InexactError("it writes to a list that already has values")
            if not _is_counter(node, write.input[1]) and not _keeps_last(node, position, write):
                raise InexactError(_OUT_OF_ORDER)


def loop(node: Node) -> None:
    """Pads each list to its declared length with zeros, if the loop may stop before it is full."""
    for position, write in _writes(_function(node, "body")):
        reserve = _source(node.graph, node.inputs[position])
        if reserve.type != "TensorListReserve" or not _is_counter(node, write.input[1]):
            continue
        if _runs_exactly(node, length := reserve.input[1]):
            continue
        for stack in _readers(node.graph, node.outputs[position]):
            _pad_rows(node, stack.output[0], length)


def pad_tensor_array(node: Node) -> None:
    """Pads a TensorFlow 1 loop's list as `loop` does, given the node that stacks the list."""
    if node.op != "TensorArrayGatherV3":
        return
    array, end = _source(node.graph, node.inputs[0]), _source(node.graph, node.inputs[2])
    if (array.type, end.type) != ("TensorArrayV3", "Exit") or array.get_attr_value("dynamic_size"):
        return
    condition = _source(node.graph, end.inputs[0].input[1]).input[0]
    if not _counts_up_to(node.graph, condition, array.input[0]):
        _pad_rows(node, node.outputs[0], array.input[0])


def _pad_rows(node: Node, rows: str, length: str) -> None:
    readers = node.graph.find_output_consumers(rows)
    missing = node.add("Sub", node.cast(length, np.int64), node.add("Shape", rows, end=1))
    shape = [node.add("Max", missing, [0]), node.add("Shape", rows, start=1)]
    zeros = node.add("Expand", node.number(0, rows), node.add("Concat", *shape, axis=0))
    padded = node.add("Concat", rows, zeros, axis=0)
    node.graph.copy_shape(rows, padded)
    node.graph.replace_all_inputs(rows, padded, ops=readers)


def _counts_up_to(graph: Any, condition: str, length: str) -> bool:
    """Whether a TensorFlow 1 loop's condition is only that its counters are less than `length`."""
    test, size = _source(graph, condition), _source(graph, length)
    if test.type == "LogicalAnd":
        return all(_counts_up_to(graph, part, length) for part in test.input)

    def is_at_least_length(value: str) -> bool:
        limit = _source(graph, value, "Enter")
        if limit.type in ("Maximum", "Minimum"):
            combine = any if limit.type == "Maximum" else all
            return combine(map(is_at_least_length, limit.input))
        if limit.is_const() and size.is_const():
            return bool(limit.get_tensor_value() >= size.get_tensor_value())
        return limit is size

    is_count = test.type == "Less" and _is_merged_counter(graph, test.input[0])
    return is_count and is_at_least_length(test.input[1])


def _is_merged_counter(graph: Any, value: str) -> bool:
    """Whether a value in a TensorFlow 1 loop is the number of the step."""
    if (merge := _source(graph, value, "Switch")).type != "Merge":
        return False
    start, step = sorted(merge.inputs, key=lambda each: each.type != "Enter")
    return start.type == "Enter" and _counts(graph, start.input[0], graph, step.input[0], merge)


def _function(node: Node, role: str) -> Any:
    return require("tf2onnx.tf_loader").find_function(node.attr(role))


def _source(graph: Any, value: str, *also_through: str) -> Any:
    """Returns the node that computes a value, seen through copies."""
    producer = graph.get_node_by_output(value)
    while producer.type in ("Identity", *also_through):
        producer = producer.inputs[0]
    return producer


def _readers(graph: Any, value: str) -> Iterator[Any]:
    """Yields the nodes that read a value, seen through copies."""
    for reader in graph.find_output_consumers(value):
        if reader.type == "Identity" and reader.output[0] not in graph.outputs:
            yield from _readers(graph, reader.output[0])
        else:
            yield reader


def _writes(body: Any) -> Iterator[tuple[int, Any]]:
    """Yields each write to a list, with the position of that list among the loop's variables."""
    for position, value in enumerate(body.outputs):
        if (write := _source(body, value)).type == "TensorListSetItem":
            yield position, write


def _is_number(graph: Any, value: str, number: int) -> bool:
    values = constant_of(graph, _source(graph, value).output[0])
    return values is not None and values.tolist() == number


def _counts(outer: Any, start: str, body: Any, after: str, variable: Any) -> bool:
    """Whether a loop's variable starts at 0, and each step adds 1 to it."""
    step = _source(body, after)
    if not _is_number(outer, start, 0) or step.type not in ("Add", "AddV2"):
        return False
    return any(
        _source(body, first, "Switch") is variable and _is_number(body, second, 1)
        for first, second in (step.input, step.input[::-1])
    )


def _is_counter(node: Node, value: str) -> bool:
    """Whether a value in the loop's body is the number of the step."""
    body = _function(node, "body")
    if (variable := _source(body, value, "Cast")).output[0] not in body.input_names:
        return False
    position = body.input_names.index(variable.output[0])
    return _counts(node.graph, node.inputs[position], body, body.outputs[position], variable)


def _keeps_last(node: Node, position: int, write: Any) -> bool:
    """Whether each step overwrites one place, which is then read as the last, as Keras does."""

    def takes_last(reader: Any) -> bool:
        if reader.type != "StridedSlice" or not reader.get_attr_value("shrink_axis_mask", 0) & 1:
            return False
        begin = constant_of(node.graph, reader.input[1])
        return begin is not None and begin[0] == -1

    stacks = _readers(node.graph, node.outputs[position])
    readers = (reader for stack in stacks for reader in _readers(node.graph, stack.output[0]))
    return _is_number(write.graph, write.input[1], 0) and all(map(takes_last, readers))


def _runs_exactly(node: Node, length: str) -> bool:
    """Whether the loop's condition is only that its counters are less than `length`."""
    condition, body = _function(node, "cond"), _function(node, "body")
    count = constant_of(node.graph, length)

    def position_of(value: str) -> int | None:
        name = _source(condition, value, "Cast").output[0]
        return condition.input_names.index(name) if name in condition.input_names else None

    def is_length(value: str) -> bool:
        if (position := position_of(value)) is None:
            limit = constant_of(condition, _source(condition, value, "Cast").output[0])
        elif _source(body, body.outputs[position]).output[0] != body.input_names[position]:
            return False
        elif node.inputs[position] == length:
            return True
        else:
            limit = constant_of(node.graph, node.inputs[position])
        return count is not None and limit is not None and bool(limit == count)

    def holds(value: str) -> bool:
        test = _source(condition, value)
        if test.type == "And":
            return all(map(holds, test.input))
        if test.type != "Less" or (position := position_of(test.input[0])) is None:
            return False
        return _is_counter(node, body.input_names[position]) and is_length(test.input[1])

    return holds(condition.outputs[0])

"""A model under repair: what is known of its values, and the edits that keep it valid."""

from collections.abc import Callable, Collection, Container, Iterable

import numpy as np
import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import NOT_UNDERSTOOD, StaticValues
from graphhalf.onnx.opencv.node_writer import NodeWriter


class Editor(StaticValues):
    """Edits the main graph of a model in place. The nodes stay in an order that can be run."""

    def __init__(self, model: ir.Model, optional_inputs: Container[str]) -> None:
        super().__init__(model, optional_inputs)
        self.add = NodeWriter(self)
        self._listed: dict[str, list[tuple[int, ir.Node]]] | None = None
        self._released: list[ir.Value | None] = []

    def nodes(self, ops: Collection[str]) -> list[ir.Node]:
        """Returns the nodes of these ops, in order. An op of another domain is `domain.op`."""
        if self._listed is None:
            self._listed = {}
            for place, node in enumerate(self.graph):
                self._listed.setdefault(full_op(node), []).append((place, node))
        found = (each for op, nodes in self._listed.items() if op in ops for each in nodes)
        return [node for _, node in sorted(found)]

    def attempt(self, node: ir.Node, rewrite: Callable[["Editor", ir.Node], bool]) -> bool:
        """Applies a rewrite to a node. Returns False if it declines or does not understand it.

        A rewrite adds what it needs first, and changes the existing nodes last. So if it gives up,
        removing its unread additions restores the model.
        """
        self.add.begin(node, label_of(node))
        self._released = [*node.inputs]
        try:
            is_changed = rewrite(self, node)
        except NOT_UNDERSTOOD:
            is_changed = False
        if is_changed:
            self._listed = None
            self.remove_unread([*self._released, *self.add.added])
        else:
            self.remove_unread(self.add.added, only=set(self.add.added))
            for value in self.add.added:
                self.add.release_name(value.name)
        return is_changed

    def replace(self, node: ir.Node, *results: ir.Value | None) -> bool:
        """Puts these values in place of the node's outputs, and removes the node. Returns True.

        A new value takes over the old one's name. Outputs that nothing reads need no result.
        """
        for old in node.outputs[len(results) :]:
            if is_read(old):
                raise LookupError("another of its outputs is read")
        for old, new in zip(node.outputs, results, strict=False):
            if new is not None and old.name:
                self.replace_value(old, new)
        self._released += node.inputs
        self.graph.remove(node, safe=True)
        first = results[0] if results else None
        if first is not None and first in self.add.added and (last := first.producer()):
            last.name = node.name or last.name
        return True

    def replace_value(self, old: ir.Value, new: ir.Value) -> None:
        """Makes every reader of `old` read `new`. The caller removes what gave `old`."""
        is_renamed = new in self.add.added and not new.is_graph_output()
        if not is_renamed and old.is_graph_output():
            new, is_renamed = self.add.op("Identity", new), True
        old.replace_all_uses_with(new, replace_graph_outputs=True)
        self._released.append(old)
        if is_renamed:
            self.transfer(old, new)
            name, old.name = old.name, self.add.new_name(f"{old.name}/replaced")
            new.name = name
            if not new.is_graph_input():
                new.type, new.shape = old.type, old.shape
            new.doc_string = old.doc_string
            new.metadata_props.update(old.metadata_props)

    def set_input(self, node: ir.Node, position: int, value: ir.Value | list[int] | None) -> bool:
        """Gives the node another input, with the same effect. Returns True."""
        new = self.add.constant(value) if isinstance(value, list) else value
        if position >= len(node.inputs):
            node.resize_inputs(position + 1)
        self._released.append(node.inputs[position])
        node.replace_input_with(position, new)
        return True

    def shield(self, node: ir.Node, position: int) -> bool:
        """Puts an Identity before an input, which stops OpenCV's fusions there. Returns True."""
        value = operand(node, position)
        self.transfer(value, identity := self.add.op("Identity", value))
        return self.set_input(node, position, identity)

    def remove_unread(
        self, values: Iterable[ir.Value | None], only: Container[ir.Value] | None = None
    ) -> None:
        """Removes what gives these values if nothing reads them, and so on towards the inputs."""
        waiting = list(values)
        while waiting:
            value = waiting.pop()
            if value is None or is_read(value) or (only is not None and value not in only):
                continue
            if (node := value.producer()) is not None:
                if node.graph is self.graph and not any(map(is_read, node.outputs)):
                    waiting += node.inputs
                    self.graph.remove(node, safe=True)
            elif value.is_initializer() and self.is_constant(value):
                if value.is_graph_input():
                    self.graph.inputs.remove(value)
                del self.graph.initializers[value.name or ""]

    def forget(self) -> None:
        """Drops all that is known, after an edit that did not go through this class."""
        super().forget()
        self._listed = None


def full_op(node: ir.Node) -> str:
    """Returns the node's op, with its domain in front unless that is the standard one."""
    return f"{node.domain}.{node.op_type}" if node.domain else node.op_type


def label_of(node: ir.Node) -> str:
    """Returns the node's name, or that of its first output if it has none."""
    return node.name or next((value.name for value in node.outputs if value.name), node.op_type)


def is_read(value: ir.Value) -> bool:
    """Returns True if a node reads the value, or it is an output."""
    return bool(value.uses()) or value.is_graph_output()


def source(value: ir.Value | None, *ops: str) -> ir.Node | None:
    """Returns the node that gives the value, if it has one of these ops."""
    node = value.producer() if value else None
    return node if node is not None and full_op(node) in ops else None


def operand(node: ir.Node, position: int = 0) -> ir.Value:
    """Returns an input of the node. Raises LookupError if it is left out."""
    if (value := node.inputs[position]) is None:
        raise LookupError("the input is left out")
    return value


def set_attributes(node: ir.Node, **settings: int | str | list[int] | None) -> bool:
    """Sets attributes, and removes those that are None. Returns True if that changed any."""
    is_changed = False
    for name, value in settings.items():
        old = node.attributes.get(name)
        if value is None:
            is_changed |= node.attributes.pop(name, None) is not None
        elif old is None or not np.array_equal(old.value, value):
            node.attributes[name], is_changed = ir.convenience.convert_attribute(name, value), True
    return is_changed

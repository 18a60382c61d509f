"""What a repair is, and what it may know of the model that it edits."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import onnx_ir as ir

from graphhalf.onnx.shapes import Sizes, inferred_shapes


class Editor:
    """A model under repair, with the shapes of its values."""

    def __init__(self, model: ir.Model) -> None:
        self.model, self.graph = model, model.graph
        self.opset = model.opset_imports.get("", 0)
        self._shapes: dict[str, Sizes] | None = None

    def sizes(self, value: ir.Value | None) -> Sizes:
        """Returns the value's shape at a batch of one. It is empty if the rank is unknown."""
        if self._shapes is None:
            self._shapes = inferred_shapes(self.model)
        return self._shapes.get(value.name or "", ()) if value else ()

    def tidy(self) -> None:
        """Sorts new nodes into place, and forgets the shapes."""
        self.graph.sort()
        self._shapes = None


Apply = Callable[[Editor], Iterator[str]]
"""Edits the model, and yields the name of each node that it has repaired."""


class Repair(NamedTuple):
    """One fault of OpenCV, and the rewrite that avoids it."""

    name: str
    description: str
    apply: Apply


def for_each_node(ops: Collection[str], rewrite: Callable[[Editor, ir.Node], bool]) -> Apply:
    """Applies `rewrite` to each node of those ops. It returns True if it changed the node."""

    def apply(editor: Editor) -> Iterator[str]:
        for node in [node for node in editor.graph if node.op_type in ops and not node.domain]:
            name = node.name or node.outputs[0].name or ""
            if rewrite(editor, node):
                yield name

    return apply

"""What a repair is."""

from collections.abc import Callable, Collection, Iterator
from typing import NamedTuple

import onnx_ir as ir

from graphhalf.onnx.opencv.editor import Editor, label_of

Apply = Callable[[Editor], Iterator[str]]
"""Edits the model, and yields the name of each node that it has repaired."""

Rewrite = Callable[[Editor, ir.Node], bool]
"""Repairs one node, and returns False if that needs no repair."""


class Repair(NamedTuple):
    """One fault of OpenCV, and the rewrite that avoids it."""

    name: str
    description: str
    apply: Apply
    is_exact: bool = True
    """False if it changes the outputs by more than float32 rounding."""


def for_each_node(ops: Collection[str], rewrite: Rewrite, is_revealing: bool = False) -> Apply:
    """Applies `rewrite` to each node of those ops whose result is not a constant.

    A rewrite `is_revealing` if more can be known of the later values after it.
    """

    def apply(editor: Editor) -> Iterator[str]:
        is_changed = False
        for node in editor.nodes(ops):
            if node.graph is None or editor.is_constant(node.outputs[0]):
                continue
            label = label_of(node)
            if editor.attempt(node, rewrite):
                is_changed = True
                yield label
        if is_changed and is_revealing:
            editor.forget()

    return apply


def for_each_float_node(ops: Collection[str], rewrite: Rewrite) -> Apply:
    """Applies `rewrite` as `for_each_node` does, to the nodes whose first input is float32."""
    return for_each_node(
        ops, lambda editor, node: editor.is_float32(node.inputs[0]) and rewrite(editor, node)
    )

"""Putting the body of a function or a branch in the place of the node that runs it."""

from collections.abc import Iterable

import onnx_ir as ir

from graphhalf.onnx.opencv.analysis.static_values import has_subgraph
from graphhalf.onnx.opencv.editor import Editor


def inline_nodes(
    editor: Editor, body: Iterable[ir.Node], values: dict[ir.Value | None, ir.Value | None]
) -> None:
    """Adds a copy of each node. `values` maps the body's inputs, and gains each node's outputs."""
    for node in body:
        if has_subgraph(node):
            raise LookupError("it has a subgraph of its own")
        inputs = [values.get(value, value) for value in node.inputs]
        while inputs and inputs[-1] is None:
            inputs.pop()
        copy = editor.add.node(node.op_type, inputs, len(node.outputs), **node.attributes)
        copy.domain = node.domain
        values.update(zip(node.outputs, copy.outputs, strict=True))

"""Cutting an ONNX file off before a node, to find the node at which OpenCV fails."""

from collections.abc import Sequence
from pathlib import Path

import onnx_ir as ir

from graphhalf.core.running import ModelFile
from graphhalf.onnx.reading import read_onnx
from graphhalf.onnx.shapes import fed_inputs, infer_shapes
from graphhalf.onnx.signature import cut
from graphhalf.onnx.values import read_by
from graphhalf.onnx.writing import write_scratch_copy


class OnnxCuts:
    """The `Cuts` of an ONNX file."""

    def __init__(self, file: ModelFile) -> None:
        self._file, self._model = file, read_onnx(file.path)
        infer_shapes(self._model)
        graph = self._model.graph
        # OpenCV 4 folds the values that depend only on sizes, so it cannot give them as outputs.
        reached, self._data = set(fed_inputs(graph)), set(fed_inputs(graph))
        self._nodes: list[ir.Node] = []
        for node in graph:
            if not reached.isdisjoint(sources := read_by(node)):
                self._nodes.append(node)
                reached.update(node.outputs)
                if node.op_type not in ("Shape", "Size") and not self._data.isdisjoint(sources):
                    self._data.update(node.outputs)
        self.nodes = [f"{self._name_of(node)} ({node.op_type})" for node in self._nodes]

    def position_of(self, name: str) -> int | None:
        for position, node in enumerate(self._nodes):
            if name in (node.name, *(value.name for value in node.outputs)):
                return position
        return None

    def outputs_before(self, position: int) -> Sequence[str]:
        needed = {value for node in self._nodes[position:] for value in read_by(node)}
        needed = needed.union(self._model.graph.outputs) & self._data
        made = (value for node in self._nodes[:position] for value in node.outputs)
        return [value.name or "" for value in made if value in needed and value.type]

    def file_before(self, position: int, scratch: Path) -> tuple[ModelFile, Sequence[str]]:
        model = cut(self._model, "The model", (), self.outputs_before(position))
        path = write_scratch_copy(model, scratch / "cut.onnx")
        return self._file._replace(path=path), [x.name or "" for x in fed_inputs(model.graph)]

    def _name_of(self, node: ir.Node) -> str:
        return self._file.hints.old_name(node.name or node.outputs[0].name or "")

"""A converted model, whose weights keep the names and ops that they had in TensorFlow."""

import hashlib
import json
import re
from collections.abc import Container
from dataclasses import replace

import numpy as np
import onnx_ir as ir

from graphhalf.core.signature import Signature
from graphhalf.errors import InputError
from graphhalf.export.conversion import CHANNELS_FIRST_KEY, convert
from graphhalf.graphdef.inference import scalar_input_remedy
from graphhalf.graphdef.ir import ops
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import node_name
from graphhalf.graphdef.signature import describe_input
from graphhalf.graphdef.weights.finding import UsedConstant, find_weights
from graphhalf.onnx.model import OnnxModel
from graphhalf.onnx.values import value_names
from graphhalf.onnx.weights import OnnxWeight
from graphhalf.precision.floats import Floats
from graphhalf.results import RepairResult
from graphhalf.support.text import claim_name

_IN_TENSORFLOW = {
    **dict.fromkeys(("Gemm", "GRU", "LSTM", "RNN"), "MatMul"),
    "Conv": "Conv2D",
    "ConvTranspose": "Conv2DBackpropInput",
    "Gather": "GatherV2",
}
_MERGED_INTO_LAYERS = ops.ADDITIONS | ops.BATCH_NORMS | {"BatchToSpaceND", "Identity", "Mul"}


def export(
    graph: Graph,
    signature: Signature,
    repair: bool = True,
    onnx_repairs: Container[str] | None = None,
) -> tuple[OnnxModel, list[RepairResult]]:
    """Converts a graph as `convert` does, and gives its weights their earlier names.

    tf2onnx would widen narrow weights again, so the conversion comes before any plan.
    """
    converted, repairs = convert(graph.main, signature, repair, onnx_repairs)
    model = as_exported(converted, signature)
    tracer, taken = _Tracer(graph, repair), value_names(model.model)
    model.remedy = scalar_input_remedy(graph.main, among=signature.input_names)
    model.weights = [_as_before(weight, tracer.origin(weight), taken) for weight in model.weights]
    return model, repairs


def as_exported(model: ir.Model, signature: Signature | None = None) -> OnnxModel:
    """Wraps a converted model, with its record of the inputs that became channels first."""
    return OnnxModel(
        model, signature, json.loads(model.metadata_props.get(CHANNELS_FIRST_KEY, "[]"))
    )


def signature_in(original: Graph, exported: OnnxModel, label: str) -> Signature:
    """That of a file from `export`, in the terms of the graph that it was made from."""
    graph, inputs = exported.model.graph, []
    for name in (value.name or "" for value in (*graph.inputs, *graph.outputs)):
        if node_name(name) not in original.main.nodes or name.endswith(":0"):
            raise InputError(
                f"{label} has an input or output {name}, which {original.label} lacks. "
                "Name an ONNX file that graphhalf made from that model."
            )
    for value in (value for value in graph.inputs if not value.is_initializer()):
        shape = [size if isinstance(size, int) else None for size in value.shape or ()]
        if value.name in exported.channels_first:
            shape.append(shape.pop(1))
        inputs.append(replace(describe_input(original.main, value.name or ""), shape=(*shape,)))
    return Signature(tuple(inputs), tuple(value.name or "" for value in graph.outputs))


def _as_before(weight: OnnxWeight, origin: UsedConstant | None, taken: set[str]) -> OnnxWeight:
    if origin is None:
        names = {_IN_TENSORFLOW.get(op, op) if weight.role == "kernel" else op for op in weight.ops}
        return replace(weight, ops=tuple(sorted(names)))
    name = weight.name
    if origin.name != name and not weight.value.is_graph_output():
        name = claim_name(origin.name, taken)
        if not weight.value.is_graph_input():  # an optional input is fed by its own name
            weight.value.name = name
    role = "kernel" if origin.role == "kernel" else weight.role
    aliases = (origin.name, *origin.aliases)
    return replace(weight, name=name, role=role, ops=origin.ops, aliases=aliases)


class _Tracer:
    """tf2onnx transposes a weight, or merges a batch norm into it, and names it anew."""

    def __init__(self, graph: Graph, follows_merged_inputs: bool) -> None:
        """Plans of version 1 know a kernel that was merged with a Mul by tf2onnx's name."""
        self._main, self._follows_merged_inputs = graph.main, follows_merged_inputs
        self._by_values: dict[bytes, UsedConstant] = {}
        self._by_op: dict[str, UsedConstant] = {}
        for found in find_weights(graph):
            if not found.constant.is_compact and found.role != "unused":
                self._by_values.setdefault(_digest(found.constant.values()), found)
            kernels = (use for use in found.uses if use.is_kernel)
            for use in kernels if found.role == "kernel" else ():
                self._by_op[use.node.name] = found

    def origin(self, weight: OnnxWeight) -> UsedConstant | None:
        if found := self._by_values.get(_digest(weight.values())):
            return found
        layers = [use.node.name or "" for use in weight.uses if use.is_kernel]
        for name in [*layers, weight.name] if self._follows_merged_inputs else layers:
            node = self._main.nodes.get(re.sub(r"(_Gemm|/merged_input)$", "", name))
            while node is not None and node.op in _MERGED_INTO_LAYERS:
                node = self._main.producer(node, 0)
            found = self._by_op.get(node.name) if node is not None else None
            if found and found.constant.count == weight.count:
                return found
        return None


def _digest(values: Floats) -> bytes:
    """The same for any order of the values."""
    return hashlib.sha256(np.sort(values, axis=None).tobytes()).digest()

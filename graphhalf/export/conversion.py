"""Converting a frozen graph to float32 ONNX, through tf2onnx."""

import json
import logging
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from typing import Any

import onnx
import onnx_ir as ir

from graphhalf.core.signature import Signature, shape_flag
from graphhalf.errors import InputError, UsageError, reraised_as
from graphhalf.export.canonical import make_canonical, without_counter
from graphhalf.export.large_kernels import transpose_large_kernels
from graphhalf.export.spelling import spell_after_conversion, spell_before_conversion
from graphhalf.graphdef.freezing.in_tensorflow import inline_calls, to_tensorflow
from graphhalf.graphdef.inference import scalar_input_remedy
from graphhalf.graphdef.rewrites.negation import negate_by_multiplying
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.scopes import Scope, node_name, remove_attrs
from graphhalf.graphdef.signature import is_channels_last
from graphhalf.graphdef.storage.widening import widened
from graphhalf.onnx.writing import serialized
from graphhalf.runtimes.tensorflow import tensor_name
from graphhalf.support.optional import require
from graphhalf.support.text import listed
from graphhalf.version import __version__

OPSET = 17
CHANNELS_FIRST_KEY = "graphhalf.channels_first"


def convert(main: Scope, signature: Signature, respell: bool) -> ir.Model:
    label, tf2onnx = main.graph.label, require("tf2onnx")
    for tensor in signature.inputs:
        if tensor.shape is None:
            raise UsageError(
                f"{label}: ONNX needs the shape of the input {tensor.name}. Give it, as in "
                f"{shape_flag(tensor)}. {scalar_input_remedy(main, [tensor.name]) or ''}".strip()
            )
    images = [
        tensor.name
        for tensor in signature.inputs
        if len(tensor.shape or ()) == 4 and is_channels_last(main, tensor.name)
    ]
    ends = [*signature.input_names, *signature.outputs]
    prune(graph := widened(main.graph), ends, signature.inputs)
    if any(node.op.endswith("PartitionedCall") for node in graph.proto.node):
        graph = inline_calls(graph, [node_name(name) for name in ends])
    negate_by_multiplying(graph)
    for node in graph.proto.node:
        if node.op == "PlaceholderWithDefault":  # not an input here, so it is its default
            node.op = "Identity"
            node.attr["T"].CopyFrom(node.attr["dtype"])
            remove_attrs(node, "dtype", "shape")

    gaps = spell_before_conversion(graph, [node_name(name) for name in ends]) if respell else []
    fed = [*signature.input_names, *(name for gap in gaps for name in gap.given)]
    fetched = [*signature.outputs, *(name for gap in gaps for name in gap.taken)]

    # tf2onnx logs a traceback for each op that it lacks. The error below says the same in a line.
    remedy = "Cut that part off with --inputs and --outputs, or write a .pb."
    with (
        _silenced(),
        _merging_by_name() if respell else nullcontext(),
        reraised_as(InputError, f"{label}: tf2onnx cannot convert it: {{}}. {remedy}"),
    ):
        proto, _ = tf2onnx.convert.from_graph_def(
            to_tensorflow(graph),
            input_names=[tensor_name(name) for name in fed],
            output_names=[tensor_name(name) for name in fetched],
            inputs_as_nchw=[tensor_name(name) for name in images],
            opset=OPSET,
        )
        model = ir.serde.deserialize_model(proto)
        present = {(node.op_type, node.domain) for node in model.graph.all_nodes()}
        if unknown := sorted(op for op, domain in present if not onnx.defs.has(op, domain)):
            raise ValueError(f"it has no conversion for {listed(unknown)}")
        while gaps:  # which lets go of each one's values
            gaps.pop(0).fill(model.graph)
        if respell:
            transpose_large_kernels(model.graph)
            spell_after_conversion(model)
        make_canonical(model, {tensor_name(name): name for name in ends}, merge=respell)
        onnx.checker.check_model(serialized(_without_large_values(model)))
    model.producer_name, model.producer_version = "graphhalf", __version__
    model.metadata_props[CHANNELS_FIRST_KEY] = json.dumps(images)
    return model


def _without_large_values(model: ir.Model) -> ir.Model:
    graph = (model := model.clone()).graph
    for name, value in list(graph.initializers.items()):
        if (tensor := value.const_value) is not None and tensor.nbytes > 2**20:
            del graph.initializers[name]
            value.const_value = None
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
            graph.inputs.append(value)
    return model


@contextmanager
def _merging_by_name() -> Iterator[None]:
    """Of several equal nodes, tf2onnx keeps one by chance, and it has no option for that."""
    module = require("tf2onnx.optimizer")

    class Merger(module.MergeDuplicatedNodesOptimizer):  # type: ignore[misc, name-defined]
        def _del_nodes_if_duplicated(self, nodes: list[Any], graph: Any) -> None:
            ordered = sorted(nodes, key=lambda node: without_counter(node.name))
            super()._del_nodes_if_duplicated(ordered, graph)

    usual = module._optimizers
    module._optimizers = {**usual, "merge_duplication": Merger}
    try:
        yield
    finally:
        module._optimizers = usual


@contextmanager
def _silenced() -> Iterator[None]:
    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        yield
    finally:
        logger.setLevel(level)

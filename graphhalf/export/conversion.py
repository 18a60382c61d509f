"""Converting a frozen graph to float32 ONNX, through tf2onnx."""

import json
import logging
from typing import Any

from graphhalf.core.signature import Signature, shape_flag
from graphhalf.errors import InputError, UsageError, gist
from graphhalf.export.canonical import all_nodes, make_canonical
from graphhalf.graphdef.freezing.in_tensorflow import inline_calls, to_tensorflow
from graphhalf.graphdef.rewrites.negation import negate_by_multiplying
from graphhalf.graphdef.rewrites.pruning import pruned
from graphhalf.graphdef.scopes import Scope, node_name, remove_attrs
from graphhalf.graphdef.signature import is_channels_last, tensor_name
from graphhalf.graphdef.storage.widening import widen_graph
from graphhalf.onnx.reading import CHANNELS_FIRST_KEY
from graphhalf.support.optional import require
from graphhalf.support.text import listed
from graphhalf.version import __version__

OPSET = 17


def convert(main: Scope, signature: Signature) -> Any:
    label, onnx, tf2onnx = main.graph.label, require("onnx"), require("tf2onnx")
    for tensor in signature.inputs:
        if tensor.shape is None:
            raise UsageError(
                f"{label}: ONNX needs the shape of the input {tensor.name}. Give it, as in "
                f"{shape_flag(tensor)}."
            )
    images = [
        tensor.name
        for tensor in signature.inputs
        if len(tensor.shape or ()) == 4 and is_channels_last(main, tensor.name)
    ]
    ends = [*signature.input_names, *signature.outputs]
    graph = pruned(widen_graph(main.graph).graph, ends, signature.inputs)
    if any(node.op.endswith("PartitionedCall") for node in graph.proto.node):
        graph = inline_calls(graph, [node_name(name) for name in ends])
    negate_by_multiplying(graph)
    for node in graph.proto.node:
        if node.op == "PlaceholderWithDefault":  # not an input here, so it is its default
            node.op = "Identity"
            node.attr["T"].CopyFrom(node.attr["dtype"])
            remove_attrs(node, "dtype", "shape")

    # tf2onnx logs a traceback for each op that it lacks. The error below says the same in a line.
    logger = logging.getLogger("tf2onnx")
    level = logger.level
    logger.setLevel(logging.CRITICAL)
    try:
        model, _ = tf2onnx.convert.from_graph_def(
            to_tensorflow(graph),
            input_names=[tensor_name(name) for name in signature.input_names],
            output_names=[tensor_name(name) for name in signature.outputs],
            inputs_as_nchw=[tensor_name(name) for name in images],
            opset=OPSET,
        )
        if unknown := sorted({n.op_type for n in all_nodes(model.graph) if not _is_onnx(n)}):
            raise ValueError(f"it has no conversion for {listed(unknown)}")
        make_canonical(model.graph, {tensor_name(name): name for name in ends})
        onnx.checker.check_model(model)
    except Exception as error:
        raise InputError(
            f"{label}: tf2onnx cannot convert it: {gist(error)}. Cut that part off with --inputs "
            "and --outputs, or write a .pb."
        ) from error
    finally:
        logger.setLevel(level)

    domains = {"", *(node.domain for node in all_nodes(model.graph))}
    opsets = [opset for opset in model.opset_import if opset.domain in domains]
    del model.opset_import[:]
    model.opset_import.extend(opsets)
    model.producer_name, model.producer_version = "graphhalf", __version__
    model.metadata_props.add(key=CHANNELS_FIRST_KEY, value=json.dumps(images))
    return model


def _is_onnx(node: Any) -> bool:
    return bool(require("onnx").defs.has(node.op_type, node.domain))

"""Converting a frozen graph to float32 ONNX, through tf2onnx."""

import json
from collections.abc import Container

import onnx
import onnx_ir as ir

from graphhalf.core.signature import Signature, shape_flag
from graphhalf.errors import InputError, UsageError, reraised_as
from graphhalf.export.canonical import make_canonical
from graphhalf.export.guarding import guarded_tf2onnx
from graphhalf.export.large_kernels import transpose_large_kernels
from graphhalf.export.optional_inputs import attach_defaults, detach_defaults
from graphhalf.export.repairs import repair_before_conversion
from graphhalf.graphdef.freezing.in_tensorflow import inline_calls, to_tensorflow
from graphhalf.graphdef.inference import scalar_input_remedy
from graphhalf.graphdef.ir.graph import Graph
from graphhalf.graphdef.ir.scopes import Scope, node_name, remove_attrs
from graphhalf.graphdef.rewrites.negation import negate_by_multiplying
from graphhalf.graphdef.rewrites.pruning import prune
from graphhalf.graphdef.signature import is_channels_last
from graphhalf.graphdef.storage.widening import widened
from graphhalf.onnx.opencv.repairing import repair_model, repairs_for_conversion
from graphhalf.onnx.writing import serialized
from graphhalf.results import RepairResult
from graphhalf.runtimes.tensorflow import tensor_name
from graphhalf.support.optional import require
from graphhalf.support.text import listed
from graphhalf.version import __version__

OPSET = 17
CHANNELS_FIRST_KEY = "graphhalf.channels_first"
_FATAL_ONLY = 4


def convert(
    main: Scope, signature: Signature, repair: bool, onnx_repairs: Container[str] | None = None
) -> tuple[ir.Model, list[RepairResult]]:
    """Returns an ONNX model that computes the same as the graph, or refuses the graph.

    It also returns the repairs that were made in ONNX. `onnx_repairs` limits them by name.
    """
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
    io_names = [*signature.input_names, *signature.outputs]
    prune(graph := widened(main.graph), io_names, signature.inputs)
    defaults = detach_defaults(graph, io_names)
    io_names += defaults
    if any(node.op.endswith("PartitionedCall") for node in graph.proto.node):
        graph = inline_calls(graph, [node_name(name) for name in io_names])
    negate_by_multiplying(graph)
    _keep_loops_whole(graph)

    deferred = (
        repair_before_conversion(graph, [node_name(name) for name in io_names]) if repair else []
    )
    fed = [*signature.input_names, *defaults, *(name for layer in deferred for name in layer.given)]
    fetched = [*signature.outputs, *(name for layer in deferred for name in layer.taken)]

    remedy = "Cut that part off with --inputs and --outputs, or write a .pb."
    if any(None in (tensor.shape or ()) for tensor in signature.inputs):
        remedy += " If a variable size is the cause, fix it with --input-shape."
    if defaults:
        remedy += f" If an optional input is, fix it with --set-input: {listed([*defaults])}."
    with (
        reraised_as(InputError, f"{label} cannot be converted: {{}}. {remedy}"),
        guarded_tf2onnx(merge_by_name=repair),
    ):
        proto, _ = tf2onnx.convert.from_graph_def(
            to_tensorflow(graph),
            input_names=[tensor_name(name) for name in fed],
            output_names=[tensor_name(name) for name in fetched],
            inputs_as_nchw=[tensor_name(name) for name in images],
            opset=OPSET,
        )
        model = ir.serde.deserialize_model(proto)
        for node in model.graph.all_nodes():
            if not onnx.defs.has(node.op_type, node.domain):  # as a list outside a loop
                raise ValueError(f"there is no conversion for {node.op_type}, in {node.name}")
        while deferred:  # which lets go of each one's values
            deferred.pop(0).fill(model.graph)
        names = {tensor_name(name): name for name in io_names}
        if repair:
            transpose_large_kernels(model.graph)
            model.graph.sort()
        make_canonical(model, names, merge=repair)
        repairs = repair_model(model, repairs_for_conversion(onnx_repairs)) if repair else []
        _take_zeros_literally(model)
        attach_defaults(model, defaults)
        _check(model, signature)
    model.producer_name, model.producer_version = "graphhalf", __version__
    model.metadata_props[CHANNELS_FIRST_KEY] = json.dumps(images)
    return model, repairs


def _keep_loops_whole(graph: Graph) -> None:
    """tf2onnx cannot convert a loop with lists once TensorFlow has lowered it to Switch nodes."""
    if graph.main.with_op("TensorListFromTensor", "TensorListReserve"):
        for scope in graph.scopes.values():
            for node in scope.with_op("StatelessWhile", "While"):
                remove_attrs(node, "_lower_using_switch_merge")


def _take_zeros_literally(model: ir.Model) -> None:
    """A zero in a computed shape is the size of an empty tensor. By default it copies a size."""
    for node in model.graph.all_nodes():
        if node.op_type == "Reshape" and (target := node.inputs[1]) and target.const_value is None:
            node.attributes["allowzero"] = ir.AttrInt64("allowzero", 1)


def _check(model: ir.Model, signature: Signature) -> None:
    """Raises an error unless the model has every output, and ONNX Runtime has each op and type."""
    present = {value.name for value in model.graph.outputs}
    if missing := [name for name in signature.outputs if name not in present]:
        raise ValueError(f"tf2onnx loses the output {listed(missing)}")
    if shapeless := [value.name or "" for value in model.graph.outputs if value.shape is None]:
        raise ValueError(f"ONNX needs the rank of the output {listed(shapeless)}")
    skeleton = _without_large_values(model)
    for node in (node for node in skeleton.graph.all_nodes() if node.op_type == "Resize"):
        # ONNX Runtime would print a warning about one of tf2onnx's modes.
        node.attributes.pop("coordinate_transformation_mode", None)
    onnx.checker.check_model(data := serialized(skeleton))
    runtime = require("onnxruntime")
    options = runtime.SessionOptions()
    options.log_severity_level = _FATAL_ONLY
    options.graph_optimization_level = runtime.GraphOptimizationLevel.ORT_DISABLE_ALL
    runtime.InferenceSession(data, options, ["CPUExecutionProvider"])


def _without_large_values(model: ir.Model) -> ir.Model:
    graph = (model := model.clone()).graph
    for name, value in list(graph.initializers.items()):
        if (tensor := value.const_value) is not None and tensor.nbytes > 2**20:
            del graph.initializers[name]
            value.const_value = None
            value.type, value.shape = ir.TensorType(tensor.dtype), ir.Shape(tensor.shape.numpy())
            if not value.is_graph_input():
                graph.inputs.append(value)
    return model

"""From an opened model and the options to the target that a plan is made for."""

from graphhalf.core.model import Target
from graphhalf.core.signature import shape_flag
from graphhalf.graphdef import ops
from graphhalf.graphdef.model import FrozenTarget
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.own_text_graph import Config
from graphhalf.graphdef.rewrites import pruning
from graphhalf.graphdef.scopes import node_name
from graphhalf.graphdef.signature import (
    checked_names,
    describe_input,
    likely_inputs,
    resolve_signature,
)
from graphhalf.jobs.formats import Format
from graphhalf.jobs.opening import Model
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection, parse_selection
from graphhalf.support import optional
from graphhalf.support.globs import unmatched_warnings
from graphhalf.support.progress import Progress


def check_job(options: ShrinkOptions, input_format: Format, is_onnx: bool) -> None:
    """The checks on options that depend on what is read and what is written."""
    if is_onnx:
        options.refuse(["standalone", "config"], "is for a .pb. An .onnx file always loads alone")
        if options.dtype == "bfloat16":
            options.refuse(["dtype"], "bfloat16 is for TensorFlow only. For ONNX, use float16")
        packages = ["tensorflow", "tf2onnx", "onnx"] + ["onnxruntime"] * bool(options.max_error)
        optional.check_installed(*packages, purpose="Writing ONNX")
    elif options.max_error:
        optional.check_installed("tensorflow", purpose="--max-error")
    if input_format.is_frozen_graph and not (is_onnx or options.runs_the_model or options.prune):
        why = "has an effect on a frozen graph only with --verify, --max-error, --prune or ONNX"
        options.refuse(["inputs", "input_shapes"], why)
        if options.dtype != "uint8" and not options.plan:  # 8-bit scales are kept off outputs
            options.refuse(["outputs"], why)


def pruned(model: Model, config: Config | None, options: ShrinkOptions) -> Model:
    if not options.prune:
        return model
    main = model.main
    signature = resolve_signature(main, options.inputs, options.outputs, options.input_shapes)
    named = checked_names(main.graph.label, "--inputs", options.inputs, main.nodes)
    cut = [x for x in signature.inputs if x.name in named or options.input_shapes]
    net = config.graph.main if config else None
    in_config = [name for name in main.nodes if net and net.is_read(name) and name not in net.nodes]
    return Model(pruning.pruned(model.graph, [*signature.outputs, *in_config], cut), model.format)


def open_size_notes(model: Model) -> list[str]:
    """For a model that was frozen here, in which fixed sizes would fold the Shape nodes away."""
    main = model.main
    if model.format.is_frozen_graph or all(node.op != "Shape" for node in main.nodes.values()):
        return []
    inputs = (describe_input(main, name) for name in likely_inputs(main))
    return [
        f"The graph computes shapes as it runs, which OpenCV seldom can. Add {shape_flag(tensor)}."
        for tensor in inputs
        if tensor.shape is None or None in tensor.shape
    ]


def make_target(
    model: Model, config: Config | None, options: ShrinkOptions, is_onnx: bool, progress: Progress
) -> Target:
    if is_onnx:
        from graphhalf.onnx.model import OnnxTarget

        progress("Converting to ONNX", 0, 1)
        outputs = options.outputs or model.outputs
        signature = resolve_signature(model.main, options.inputs, outputs, options.input_shapes)
        return OnnxTarget(model.scopes, signature)

    nodes = {
        *model.main.nodes,
        *(node.name for node in (config.graph.proto.node if config else ())),
    }
    outputs = checked_names(model.graph.label, "--outputs", options.outputs, nodes)
    return FrozenTarget(
        model.scopes,
        standalone=options.standalone,
        config=config,
        outputs=frozenset(map(node_name, outputs)),
        with_8_bits=bool(options.dtype == "uint8" or options.max_error or options.plan),
    )


def make_selection(
    model: Model, target: Target, options: ShrinkOptions
) -> tuple[Selection, list[str]]:
    """Also returns warnings."""
    known = {*ops.KERNEL_POSITIONS, *ops.CARRIERS, *ops.BATCH_NORMS, *importer.LAYERS}
    known.update(node.op for scope in model.scopes.values() for node in scope.nodes.values())
    selection, warnings = parse_selection(options.ops, options.keep, sorted(known))
    names = [name for weight in target.weights for name in (weight.name, *weight.aliases)]
    return selection, warnings + unmatched_warnings(options.keep, names)

"""The checks on options that depend on what is read and what is written."""

from pathlib import Path
from typing import TypeVar

from graphhalf.errors import UsageError
from graphhalf.jobs.formats import Format
from graphhalf.options import FOR_IMAGES, ShrinkOptions, VerifyOptions
from graphhalf.precision.codecs import CODECS
from graphhalf.support import optional

_Options = TypeVar("_Options", bound=VerifyOptions)


def checked_options(options: object, kind: type[_Options], progress: object) -> _Options:
    if not callable(progress):
        raise UsageError("progress is a function of a stage's name, the work done and the total.")
    if options is not None and not isinstance(options, kind):
        raise UsageError(f"options is a graphhalf.{kind.__name__}, not a {type(options).__name__}.")
    return options or kind()


def is_keras_model(value: object) -> bool:
    """Of Keras 2 or 3, neither of which is imported to tell."""
    homes = (kind.__module__ for kind in type(value).__mro__ if kind.__name__ == "Model")
    return any("keras" in home for home in homes)


def check_input(options: VerifyOptions, path: Path | str, format: Format) -> None:
    if format == Format.ONNX:
        options.refuse(["config", "set_inputs"], f"is for TensorFlow's models, and {path} is ONNX")
        optional.check_installed("onnx_ir", purpose="Reading an ONNX model")
    if format != Format.SAVED_MODEL:
        options.refuse(["signature"], f"is for a SavedModel, and {path} is a {format.value}")


def check_shrinking(options: ShrinkOptions, source: Format, target: Format) -> None:
    if options.slim and target == Format.ONNX:
        optional.check_installed("onnxscript", purpose="--slim")
    if source == Format.ONNX:
        _check_ends(options, "an ONNX model", ["inputs", "outputs"], "")
    if target == Format.ONNX:
        options.refuse(["standalone", "config"], "is for a .pb. An .onnx file always loads alone")
        if options.dtype == "bfloat16":
            options.refuse(["dtype"], "bfloat16 is for TensorFlow only. For ONNX, use float16")
        packages = ["onnx_ir"] if source == Format.ONNX else ["tensorflow", "tf2onnx", "onnx_ir"]
        packages += ["onnxruntime"] * bool(options.budget_flag)
        optional.check_installed(*packages, purpose="Writing ONNX")
        return
    if (options.min_bits or 8) < 8:
        options.refuse(["min_bits"], "below 8 needs an .onnx --output: a .pb takes a byte a value")
    if options.budget_flag:
        optional.check_installed("tensorflow", purpose=options.budget_flag)
    if source.is_frozen_graph:
        has_scales = options.plan or (options.dtype and CODECS[options.dtype].has_levels)
        works_towards_outputs = has_scales or options.set_inputs
        ends = ["inputs"] if works_towards_outputs else ["inputs", "outputs"]
        _check_ends(options, "a frozen graph", ends, ", or an .onnx --output")


def _check_ends(options: ShrinkOptions, model: str, ends: list[str], others: str) -> None:
    if not (options.runs_the_model or options.prune):
        why = f"has an effect on {model} only with --verify, a budget or --prune{others}"
        if not (options.slim and options.inputs):
            options.refuse(["input_shapes"], why)
        if not options.slim:
            options.refuse(ends, why.replace(" or --prune", ", --prune or --slim"))


def check_in_memory(graph_def: object, options: ShrinkOptions) -> None:
    if type(graph_def).__name__ != "GraphDef":
        raise UsageError(
            f"graph_def is a GraphDef, not a {type(graph_def).__name__}. See shrink()."
        )
    options.refuse(["signature"], "is for a SavedModel")
    options.refuse(["dry_run"], "is for files; shrink_graph writes no model anyway")
    check_shrinking(options, Format.BINARY_GRAPH, Format.BINARY_GRAPH)


def check_verifying(options: VerifyOptions, small: Format) -> None:
    if small == Format.ONNX:
        options.refuse(["config"], "is for a .pb; an ONNX model loads alone")
        optional.check_installed("onnx_ir", purpose="Checking an ONNX model")


def check_inspecting(options: VerifyOptions, source: Format) -> None:
    if source.is_frozen_graph or source == Format.ONNX:
        options.refuse(["outputs"], "is for freezing a checkpoint, and this graph is frozen")


def check_trial(options: VerifyOptions, small: Format, has_images: bool) -> None:
    if not has_images:
        options.refuse(FOR_IMAGES, "applies to images, and --samples has none")
    for name in {*options.runtimes} - {"opencv", small.runtime}:
        kind = "an ONNX model" if small == Format.ONNX else "a .pb"
        raise UsageError(f"--runtime {name} cannot run {kind}. Choose another runtime.")

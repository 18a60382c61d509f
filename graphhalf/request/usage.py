"""Refusing the options that do not suit what is read and what is written."""

from typing import TypeVar

from graphhalf.core.file_kinds import FileKind
from graphhalf.errors import UsageError
from graphhalf.options import FOR_CHECKING, ShrinkOptions, VerifyOptions
from graphhalf.precision.codecs import CODECS
from graphhalf.sources.inputs import ModelInput
from graphhalf.support import optional

_Options = TypeVar("_Options", bound=VerifyOptions)


def checked_options(options: object, kind: type[_Options]) -> _Options:
    """Returns the options that a caller gave, or the defaults in place of None."""
    if options is not None and not isinstance(options, kind):
        raise UsageError(f"options is a graphhalf.{kind.__name__}, not a {type(options).__name__}.")
    return options or kind()


def check_files(options: VerifyOptions, original: ModelInput, small: FileKind) -> None:
    """Refuses the options that do not apply to the format of either model."""
    for names, why in original.unusable_options():
        options.refuse(names, why)
    if not small.takes_text_graph:
        names = ["standalone", "config"] if isinstance(options, ShrinkOptions) else ["config"]
        options.refuse(
            names, f"is for a .pb. OpenCV loads {small.description} without a text graph"
        )


def check_shrinking(options: ShrinkOptions, model: ModelInput, target: FileKind) -> None:
    """Refuses options that would have no effect, and names any package that is missing."""
    check_files(options, model, target)
    if options.dtype == "bfloat16" and not target.holds_bfloat16:
        options.refuse(["dtype"], "bfloat16 is for TensorFlow only. For ONNX, use float16")
    if (options.min_bits or 8) < target.fewest_bits:
        options.refuse(["min_bits"], "below 8 needs an .onnx --output: a .pb takes a byte a value")
    if not model.format.needs_freezing and model.format.own_kind is target:
        _check_inputs_and_outputs(options, target)
    if not model.may_be_rewritten_for(target):
        options.refuse(["no_repair"], "has no effect: a frozen graph of your own keeps its nodes")
        if not (options.starts_a_check or options.slim):
            why = "has an effect on a frozen graph only with --verify, --opencv or a budget"
            options.refuse(FOR_CHECKING, why)
    model.check_installed(target)
    if options.budget_flag:
        optional.check_installed(target.runtime, purpose=options.budget_flag)


def _check_inputs_and_outputs(options: ShrinkOptions, target: FileKind) -> None:
    """A model that is neither frozen nor converted keeps all its nodes, unless it is pruned."""
    if options.starts_a_check or options.samples or options.prune:
        return
    why = f"has an effect on {target.description} only with --verify, a budget or --prune"
    is_used = options.slim and (options.inputs or not options.no_verify)
    if target.takes_text_graph and not is_used:  # in ONNX, it fixes the sizes
        options.refuse(["input_shapes"], why)
    if not options.slim:
        # In a .pb, the scales of 8-bit kernels are placed so that named outputs keep their values.
        has_scales = options.plan or (options.dtype and CODECS[options.dtype].has_levels)
        uses_outputs = (has_scales and target.takes_text_graph) or options.set_inputs
        names = ["inputs"] if uses_outputs else ["inputs", "outputs"]
        options.refuse(names, why.replace(" or --prune", ", --prune or --slim"))

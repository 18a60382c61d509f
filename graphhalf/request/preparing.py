"""The preparation that the options ask for, and the part of it that a plan file records."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.preparation import Preparation
from graphhalf.core.signature import RequestedSignature
from graphhalf.errors import InputError, UsageError
from graphhalf.options import ShrinkOptions, VerifyOptions
from graphhalf.request import usage
from graphhalf.sources.inputs import ModelInput
from graphhalf.support.files import explain_read_errors

if TYPE_CHECKING:
    from graphhalf.planning.planfile import StoredPlan

_RECORDED = (
    *("signature", "inputs", "outputs", "input_shapes"),
    *("set_inputs", "prune", "standalone", "slim"),
)


def preparation_for(options: VerifyOptions) -> Preparation:
    """Returns the settings for opening a model, which every job has."""
    return Preparation(
        named=RequestedSignature(
            options.inputs, options.outputs, options.input_shapes, options.set_inputs
        ),
        signature_key=options.signature,
        text_graph=Path(options.config) if options.config else None,
    )


def shrink_preparation(
    options: ShrinkOptions, model: ModelInput, target: FileKind, plan: "StoredPlan | None"
) -> Preparation:
    """Returns the settings for shrinking. A plan supplies each option that is not given."""
    has_levels = bool(options.budget_flag) or options.dtype == "uint8"
    keep, repair = options.keep, options.dtype != "bfloat16" and not options.no_repair
    onnx_repairs, fixes_onnx_sizes = None, True
    prefers_keras_3, slim_for_levels = False, options.slim and has_levels
    if plan is not None:
        options, keep = _with_recorded_options(options, target, plan)
        usage.check_files(options, model, target)
        repair = not plan.options.get("skip_repairs")
        onnx_repairs = _names_of_repairs(plan)
        # In a plan from before --input-shape fixed the sizes of ONNX, it only sized the check.
        has_shapes = "input_shapes" in plan.options
        fixes_onnx_sizes = bool(plan.options.get("fixes_onnx_sizes")) or not has_shapes
        prefers_keras_3 = bool(plan.options.get("prefers_keras_3"))
        slim_for_levels = bool(plan.options.get("slim_for_levels"))
    return replace(
        preparation_for(options),
        prune=options.prune,
        slim=options.slim,
        standalone=options.standalone,
        keep=tuple(keep),
        repair=repair,
        skip_newer_repairs=plan is not None and bool(plan.options.get("skip_newer_repairs")),
        onnx_repairs=onnx_repairs,
        fixes_onnx_sizes=fixes_onnx_sizes,
        prefers_keras_3=prefers_keras_3,
        slim_for_levels=slim_for_levels,
    )


def plan_options(preparation: Preparation) -> dict[str, Any]:
    """Returns the settings that a plan file records, so that a replay prepares the model alike."""
    from graphhalf.report.data import as_data

    named = preparation.named
    values = (preparation.signature_key, named.inputs, named.outputs, named.shapes, named.values)
    switches = (preparation.prune, preparation.standalone, preparation.slim)
    recorded = dict(zip(_RECORDED, (*values, *switches), strict=True)) | {
        "keep": preparation.keep,
        "config_sha256": _digest_of(preparation.text_graph),
        "skip_repairs": not preparation.repair,
        "skip_newer_repairs": preparation.skip_newer_repairs,
        "fixes_onnx_sizes": preparation.fixes_onnx_sizes and bool(named.shapes),
        "prefers_keras_3": preparation.prefers_keras_3,
        "slim_for_levels": preparation.slim_for_levels,
    }
    return {name: as_data(value) for name, value in recorded.items() if value}


def _with_recorded_options(
    options: ShrinkOptions, target: FileKind, plan: "StoredPlan"
) -> tuple[ShrinkOptions, tuple[str, ...]]:
    """Returns the options, filled in from the plan, and the globs that --keep had."""
    digest = _digest_of(preparation_for(options).text_graph)
    if plan.options.get("config_sha256") not in (None, digest):
        raise UsageError(f"{plan.label} was made with another --config. Give that one again.")
    missing = (name for name in _RECORDED if name in plan.options and not getattr(options, name))
    taken = {x: plan.options[x] for x in missing if x != "standalone" or target.takes_text_graph}
    try:
        keep = ShrinkOptions(keep=plan.options.get("keep", ())).keep
        return replace(options, **taken), tuple(keep)
    except UsageError as error:
        raise InputError(f"{plan.label} is not a valid plan: {error}") from error


def _names_of_repairs(plan: "StoredPlan") -> tuple[str, ...]:
    """A replay makes only the repairs that the plan records, since others could change weights."""
    names = plan.options.get("onnx_repairs", [])
    if not (isinstance(names, list) and all(isinstance(name, str) for name in names)):
        raise InputError(f"{plan.label} is not a valid plan: onnx_repairs must be a list of names.")
    return tuple(names)


def _digest_of(text_graph: Path | None) -> str | None:
    if text_graph is None:
        return None
    import hashlib  # which loads OpenSSL

    with explain_read_errors(text_graph):
        return hashlib.sha256(text_graph.read_bytes().replace(b"\r\n", b"\n")).hexdigest()

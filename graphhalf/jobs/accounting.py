"""Summing up the main job: what became of each weight, and what a wider selection would add."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from graphhalf.core.model import Built
from graphhalf.core.plan import Choice, Plan, bytes_saved
from graphhalf.graphdef.storage.widening import undecodable_warnings
from graphhalf.jobs import lost_ends, promises
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.formats import Format
from graphhalf.jobs.opening import Opened, Original
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection, make_plan
from graphhalf.precision.codecs import CODECS, FLOAT16, FLOAT32, Codec
from graphhalf.precision.metrics import relative_error
from graphhalf.results import Budget, Saving, ShrinkResult, Verification, WeightResult
from graphhalf.support.globs import unmatched_warnings
from graphhalf.support.text import byte_size, listed

_LARGEST_FOLDED = 10 * 2**20
_WORTH_SLIMMING = 0.05
_UNPACKING_BYTES = 52  # for each value: OpenCV 4 keeps every step until it has read the whole file


class Outcome(NamedTuple):
    built: Built
    verification: Verification | None = None
    budget: Budget | None = None
    refusal: str | None = None
    """Why it must not be written, whatever a check says."""
    preprocessing: tuple[str, ...] = ()


def summarise(
    original: Opened,
    selection: Selection,
    outcome: Outcome,
    destination: Destination,
    options: ShrinkOptions,
) -> ShrinkResult:
    built, codec = outcome.built, CODECS[options.dtype] if options.dtype else FLOAT16
    text_graph, is_graph = destination.text_graph(built), destination.format != Format.ONNX
    names = [name for c in built.plan for name in (c.weight.name, *c.weight.aliases)]
    warnings = [*original.warnings, *selection.warnings, *built.warnings]
    warnings += unmatched_warnings(selection.keep, names)
    if options.plan:
        from graphhalf.planning.planfile import guard_warnings

        warnings += guard_warnings(built.plan)
    if codec is FLOAT32 and is_graph and isinstance(original, Original):
        warnings += undecodable_warnings(original.model.graph)
    if not (options.max_size or options.slim or any(choice.is_change for choice in built.plan)):
        is_copy = (
            built.is_copy
            and original.format.is_frozen_graph
            and not (options.prune or options.set_inputs)
        )
        warnings += _why_nothing_changed(original, codec, is_copy)
    notes = [*built.notes]
    if isinstance(original, Original) and (options.slim or not is_graph):
        notes += lost_ends.notes_on_pruning(original)
    findings = {
        release: found._replace(node=built.loading.old_name(found.node))
        for release, found in built.support.findings.items()
    }
    support = replace(built.support, findings=findings)
    support = promises.after_check(support, outcome.verification, bool(options.config))
    return ShrinkResult(
        input=original.label,
        input_format=original.format.value,
        output=str(destination.output) if destination.output else None,
        written=False,
        dtype="mixed" if options.budget_flag or options.plan else codec.name,
        bytes_before=original.size,
        bytes_after=built.size,
        weights=tuple(_describe(choice, bool(options.report)) for choice in built.plan),
        further_savings=() if options.plan else (*_further_savings(built.plan, selection, codec),),
        text_graph=str(text_graph) if text_graph else None,
        opencv_line=destination.opencv_line(built) if support.releases else None,
        notes=(
            *notes,
            *promises.notes_on(support, not is_graph),
            *_slowed(built, is_graph),
            *_unpacking(built),
        ),
        warnings=(*warnings, *destination.warnings(built)),
        budget=outcome.budget,
        verification=outcome.verification,
        opencv_releases=support.releases,
        zipped_bytes=destination.bytes_of(built, zipped=True) if outcome.budget else None,
        slim_saving=built.slim_saving
        if built.slim_saving >= _WORTH_SLIMMING * built.size
        else None,
        preprocessing=outcome.preprocessing if support.releases else (),
        bytes_to_ship=destination.bytes_of(built, zipped=False),
    )


def _slowed(built: Built, is_graph: bool) -> Iterator[str]:
    narrowed = (choice.weight for choice in built.plan if choice.codec is not FLOAT32 and is_graph)
    if names := [w.name for w in narrowed if FLOAT32.size(w.count) > _LARGEST_FOLDED]:
        yield (
            f"TensorFlow widens a weight of over 10 MiB on every call, which slows it: "
            f"{listed(names)}. OpenCV does so once. To serve with TensorFlow, --keep those."
        )


def _unpacking(built: Built) -> Iterator[str]:
    if count := sum(choice.weight.count for choice in built.plan if choice.codec.bits < 8):
        yield (
            f"While it loads the file, OpenCV 4 takes about {byte_size(_UNPACKING_BYTES * count)} "
            "more memory, to unpack the kernels. OpenCV 5 does not."
        )


def _describe(choice: Choice, measure_rounding: bool) -> WeightResult:
    weight, rounding_error = choice.weight, None
    extremes = weight.extremes if weight.stored_as is FLOAT32 else None
    if measure_rounding and extremes:
        is_exact = not choice.is_change
        rounding_error = 0.0 if is_exact else relative_error([weight.values()], [choice.decoded()])
    return WeightResult(
        name=weight.name,
        shape=weight.shape,
        ops=weight.ops,
        storage=choice.codec.name,
        reason=choice.reason,
        detail=choice.detail,
        bytes_before=weight.stored_bytes,
        bytes_after=weight.value_bytes(choice.codec),
        min=extremes.low if extremes else None,
        max=extremes.high if extremes else None,
        rounding_error=rounding_error,
        bits=choice.codec.bits,
    )


def _further_savings(plan: Plan, selection: Selection, codec: Codec) -> Iterator[Saving]:
    left = [choice.weight for choice in plan if choice.reason == "not_selected"]
    gains = [c for c in make_plan(left, Selection(everything=True), codec) if c.bytes_saved]
    if kernels := [choice for choice in gains if choice.weight.role == "kernel"]:
        wider = selection.ops | {choice.weight.ops[0] for choice in kernels}
        yield Saving(tuple(sorted(wider)), bytes_saved(kernels))
    if len(gains) > len(kernels):
        yield Saving(("all",), bytes_saved(gains))


def _why_nothing_changed(original: Opened, codec: Codec, is_copy: bool) -> list[str]:
    copy = ", so the output is an unchanged copy" if is_copy else ""
    if codec is FLOAT32:
        return [f"No weight is narrow{copy}."] if is_copy or original.format == Format.ONNX else []
    if original.model.narrow_weights:
        why = "The graph is shrunk already; for other storage, start from the original."
    else:
        why = "`graphhalf inspect` shows where the bytes are."
    return [f"Nothing to convert{copy}. {why}"]

"""Summing up the main job: what became of each weight, and what a wider selection would add."""

from collections.abc import Iterator
from typing import NamedTuple

from graphhalf.core.model import BuiltModel
from graphhalf.core.plan import Choice, Plan, bytes_saved
from graphhalf.core.releases import release_states
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.feeding_notes import feeding_notes, output_note
from graphhalf.planning.selection import Selection, make_plan
from graphhalf.precision.codecs import FLOAT32, Codec
from graphhalf.precision.metrics import relative_error
from graphhalf.request.request import Request, SizeBudget
from graphhalf.results import Budget, Picture, Saving, ShrinkResult, Verification, WeightResult
from graphhalf.sources.source import Prepared, Source
from graphhalf.support.globs import unmatched_warnings

_WORTH_SLIMMING = 0.05


class Outcome(NamedTuple):
    """A built model, and what running it showed."""

    built: BuiltModel
    verification: Verification | None = None
    budget: Budget | None = None
    refusal: str | None = None
    """Why the model must not be written, if there is more to say than that its check failed."""
    preprocessing: tuple[str, ...] = ()
    not_checked: str | None = None
    pictures: tuple[Picture, ...] = ()

    @property
    def failure(self) -> str | None:
        """Why the model must not be written, or None if it may be."""
        if self.refusal or not self.verification or self.verification.passed:
            return self.refusal
        failed = [check for check in self.verification.runtimes if check.status == "failed"]
        if all(check.runtime == "opencv" and check.problem for check in failed):
            return f"not written, because of OpenCV {failed[0].version}: {failed[0].problem}."
        return "the shrunk model failed its check, so it was not written."


def summarize(
    source: Source,
    prepared: Prepared,
    selection: Selection,
    outcome: Outcome,
    destination: Destination,
    request: Request,
) -> ShrinkResult:
    """Returns the result that the terminal, the JSON and the HTML page show."""
    built, text_graph = outcome.built, destination.text_graph(outcome.built)
    check, compatibility = outcome.verification, built.hints.compatibility
    opencv = (
        check.opencv if check else release_states(request.target.opencv_releases, compatibility)
    )
    may_load = any(release.state != "failing" for release in opencv)
    layouts = (*feeding_notes(compatibility.inputs), *output_note(compatibility, request.target))
    layouts = layouts if may_load and not outcome.failure else ()
    savings = () if request.stored_plan else _further_savings(built.plan, selection, request.codec)
    is_worth_slimming = built.slim_saving >= _WORTH_SLIMMING * built.size
    warnings = _warnings(source, prepared, selection, built, request)
    return ShrinkResult(
        input=source.label,
        input_format=source.format.value,
        output=str(request.output) if request.output else None,
        written=False,
        dtype="mixed" if request.budget or request.stored_plan else request.codec.name,
        bytes_before=source.size,
        bytes_after=destination.model_bytes(built),
        weights=tuple(_describe(choice, bool(request.report)) for choice in built.plan),
        further_savings=tuple(savings),
        text_graph=str(text_graph) if text_graph else None,
        opencv_line=destination.opencv_line(built) if may_load else None,
        notes=(*_privacy(outcome, request), *prepared.notes, *built.notes, *layouts),
        warnings=(*warnings, *destination.warnings(built)),
        budget=outcome.budget,
        verification=check,
        opencv_releases=tuple(release.release for release in opencv if release.state == "right"),
        zipped_bytes=destination.bytes_of(built, zipped=True) if outcome.budget else None,
        slim_saving=built.slim_saving if is_worth_slimming else None,
        preprocessing=outcome.preprocessing if may_load else (),
        bytes_to_ship=destination.bytes_of(built, zipped=False),
        opencv=opencv,
        repairs=prepared.repairs,
        not_checked=outcome.not_checked,
    )


def _privacy(outcome: Outcome, request: Request) -> Iterator[str]:
    if outcome.pictures:
        yield f"{request.report} holds {len(outcome.pictures)} of your photos. Share it with care."


def _warnings(
    source: Source, prepared: Prepared, selection: Selection, built: BuiltModel, request: Request
) -> Iterator[str]:
    yield from (*source.warnings, *selection.warnings, *built.warnings)
    names = [name for each in built.plan for name in (each.weight.name, *each.weight.aliases)]
    yield from unmatched_warnings(selection.keep, names)
    if request.stored_plan:
        from graphhalf.planning.planfile import guard_warnings

        yield from guard_warnings(built.plan)
    if request.codec is FLOAT32:
        for name in prepared.model.undecodable_weights:
            yield f"{name} stays as it is: its kind of Dequantize is not known."

    preparation, is_changed = request.preparation, any(each.is_change for each in built.plan)
    if is_changed or preparation.slim or isinstance(request.budget, SizeBudget):
        return
    is_as_read = not (prepared.is_rewritten or preparation.prune or preparation.named.values)
    copy = ", so the output is an unchanged copy" if built.is_copy and is_as_read else ""
    if request.codec is FLOAT32:
        yield from [f"No weight is narrow{copy}."] if is_as_read else []
    elif source.model.narrow_weights:
        why = "The graph is shrunk already; for other storage, start from the original."
        yield f"Nothing to convert{copy}. {why}"
    else:
        yield f"Nothing to convert{copy}. `graphhalf inspect` shows where the bytes are."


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
        bytes_after=choice.value_bytes,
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

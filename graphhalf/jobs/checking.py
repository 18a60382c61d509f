"""Running a built model before it is committed."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.model import BuiltModel, Reference
from graphhalf.core.plan import Choice, Plan
from graphhalf.core.running import ModelFile
from graphhalf.errors import RunError, UsageError
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.summary import Outcome
from graphhalf.precision.codecs import FLOAT16, FLOAT32
from graphhalf.precision.floats import Floats
from graphhalf.results import Verification
from graphhalf.sources.source import Prepared, Source
from graphhalf.support.progress import Progress, no_progress
from graphhalf.support.text import percent
from graphhalf.verification.blame import add_failure_cause, sensitive_weights
from graphhalf.verification.checking import is_numeric_failure, run_check
from graphhalf.verification.images import as_python
from graphhalf.verification.pictures import pictures_of
from graphhalf.verification.preparation import (
    PreparationCheck,
    check_preparation,
    first_changed_layer,
)
from graphhalf.verification.sameness import SAME_WITHIN
from graphhalf.verification.samples import is_flag
from graphhalf.verification.setting_up import DEFAULT_TOLERANCE, CheckSettings, make_verifier
from graphhalf.verification.verifier import Verifier


class Checker:
    """Builds a model by any plan, writes it as a draft, and compares that with the original."""

    def __init__(
        self,
        source: Source,
        prepared: Prepared,
        target: FileKind,
        settings: CheckSettings,
        destination: Destination,
        progress: Progress,
    ) -> None:
        self.source, self.model, self.destination = source, prepared.model, destination
        self.progress, self.settings = progress, settings
        self._prepared, self._target = prepared, target
        self._preparation: PreparationCheck | None = None

    @cached_property
    def verifier(self) -> Verifier:
        """The original and the inputs that every model of this run is compared with."""
        original = self.source.reference(self.model.signature)
        return make_verifier(original, self.settings, self.progress, self._is_inexact(original))

    def check_plan(self, plan: Plan, may_change_it: bool) -> Outcome:
        """Builds and checks a plan. A check that nobody asked for is left out if it cannot run.

        With no limits, and if `may_change_it`, weights that float16 would spoil stay float32.
        """
        try:
            outcome = self.build_and_check(plan, find_cause=self.settings.is_strict)
        except (RunError, UsageError) as error:
            if self.settings.is_required:
                raise
            return Outcome(self.model.build(plan), not_checked=f"Not checked. {error}")
        if self.settings.is_strict or outcome.refusal:
            return outcome
        if may_change_it and (safer := self._with_sensitive_weights_kept(outcome)):
            outcome = self.build_and_check(safer, find_cause=False)
        assert outcome.verification
        return outcome._replace(verification=_with_rounding_as_warning(outcome.verification))

    def build_and_check(self, plan: Plan, *, find_cause: bool = True) -> Outcome:
        """With `find_cause`, a failure names the weights that cause it, which takes more runs."""
        verifier, built = self.verifier, self.model.build(plan, progress=self.progress)
        file = self.destination.stage(built, self.progress)
        result, own_run = run_check(verifier, file, self.progress, self._with_fixed_sizes)
        if self._preparation is None and own_run and self._prepared.is_rewritten:
            limit = self.settings.inexact_limit if self._is_inexact(verifier.original) else None
            self._preparation = check_preparation(verifier, self.model, limit, own_run)
        problem, error = self._preparation or PreparationCheck()
        result, refusal = replace(result, preparation_error=error), None
        if problem:
            layer = first_changed_layer(verifier, file, SAME_WITHIN)
            result = replace(result, passed=False, first_wrong_layer=layer)
            refusal = self._refusal(problem, layer)
        elif find_cause and is_numeric_failure(result):
            changed = _rounded_values(built.plan)
            result = add_failure_cause(result, verifier, file, self.model, changed, self.progress)
        pictures = tuple(pictures_of(result, verifier, file)) if self.settings.draws_samples else ()
        lines = self._preprocessing(built)
        return Outcome(built, result, refusal=refusal, preprocessing=lines, pictures=pictures)

    def _is_inexact(self, original: Reference) -> bool:
        """True if the original computes in low precision, and the prepared model in float32."""
        is_exact = all(repair.is_exact for repair in self._prepared.repairs)
        return original.is_mixed_precision or not is_exact

    def _refusal(self, problem: str, layer: str | None) -> str:
        place = f" The first layer that differs is {layer}." if layer else ""
        steps = {
            "without --slim": self.source.preparation.slim,
            "with --no-repair": self._prepared.repairs or self.source.format.needs_freezing,
        }
        ways = [way for way, applies in steps.items() if applies] or ["another output format"]
        return (
            f"preparing the model changed what it computes, so it was not written: {problem}."
            f"{place} Try {' or '.join(ways)}."
        )

    def _with_sensitive_weights_kept(self, outcome: Outcome) -> Plan | None:
        """Returns a plan in which a few weights stay float32, if they cause too large an error."""
        assert outcome.verification
        plan, own = outcome.built.plan, outcome.verification.runtimes[0]
        errors = (output.worst_error for output in own.outputs)
        is_within = all(error is not None and error <= DEFAULT_TOLERANCE for error in errors)
        if is_within or {choice.codec for choice in plan if choice.is_change} != {FLOAT16}:
            return None
        changed = _rounded_values(plan)
        names = sensitive_weights(
            self.verifier, self.model, changed, DEFAULT_TOLERANCE, self.progress
        )
        detail = f"in float16 it put the error above {percent(DEFAULT_TOLERANCE)} in the check"
        safer = (
            Choice(each.weight, FLOAT32, "sensitive", detail) if each.weight.name in names else each
            for each in plan
        )
        return tuple(safer) if names else None

    def _with_fixed_sizes(
        self, shapes: Mapping[str, Sequence[int]], folder: Path
    ) -> ModelFile | None:
        """Writes the model in float32, as `--input-shape` would prepare it."""
        if self._target.takes_text_graph:  # its sizes are fixed as it is frozen, which is slow
            return None
        own = self.source.preparation
        preparation = replace(own, named=replace(own.named, shapes=shapes))
        prepared = replace(self.source, preparation=preparation).prepare(self._target, no_progress)
        if (built := prepared.model.build(())).external_data:
            return None
        with (path := folder / f"fixed{self._target.suffix}").open("wb") as stream:
            built.write(stream, no_progress)
        return ModelFile(path, None, built.hints)

    def _preprocessing(self, built: BuiltModel) -> tuple[str, ...]:
        """Returns lines of Python that prepare an image for OpenCV as the check did."""
        if (steps := self.verifier.steps) is None:
            return ()
        original = self.verifier.original
        image = next(tensor for tensor in original.signature.inputs if not is_flag(tensor))
        return as_python(image, original.is_channels_last(image.name), built.hints, steps)


def _rounded_values(plan: Plan) -> dict[str, Floats]:
    narrowed = (each for each in plan if each.is_change and each.codec is not FLOAT32)
    return {choice.weight.name: choice.decoded() for choice in narrowed}


def _with_rounding_as_warning(result: Verification) -> Verification:
    """Warns of a large error on made-up input, or of a changed shape, but does not fail for them.

    Rounding can change the number of detections, and so the shape of an output.
    """
    outputs = result.runtimes[0].outputs
    worst = max((output.worst_error or 0 for output in outputs), default=0)
    failed = [x for check in result.runtimes for x in check.outputs if not x.passed]
    if is_numeric_failure(result) and all("shape" in (x.problem or "") for x in failed):
        finding = f"Rounding changed the shape of {failed[0].name}"
        runtimes = (
            replace(check, status="passed") if check.status == "failed" else check
            for check in result.runtimes
        )
        result = replace(result, passed=True, runtimes=tuple(runtimes))
    elif result.passed and worst > DEFAULT_TOLERANCE + (result.preparation_error or 0):
        finding = f"The error is {percent(worst)}"
    else:
        return result
    warning = f"{finding} on made-up input. Check the model on real inputs, with --samples."
    return replace(result, warnings=(*result.warnings, warning))

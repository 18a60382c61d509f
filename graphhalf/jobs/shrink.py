"""The main job: read, find the weights, plan, write, check, report."""

import io
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Generic, NamedTuple, Protocol, TypeVar

from graphhalf.core.model import Built, Target
from graphhalf.core.plan import Plan
from graphhalf.core.signature import Signature
from graphhalf.errors import UsageError
from graphhalf.graphdef.model import finish_graph
from graphhalf.graphdef.opencv.own_text_graph import read_config
from graphhalf.graphdef.reading import from_bytes
from graphhalf.graphdef.storage.widening import widen_graph
from graphhalf.jobs import accounting, preparing
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.formats import Format, identify
from graphhalf.jobs.opening import Model, open_model
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection, make_plan
from graphhalf.results import (
    Budget,
    CheckFailed,
    Saving,
    ShrinkResult,
    Verification,
    WeightResult,
)
from graphhalf.support.files import StrPath, write_text
from graphhalf.support.globs import unmatched_warnings
from graphhalf.support.progress import Progress, no_progress

if TYPE_CHECKING:
    from graphhalf.jobs.checking import Checker


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...
    def ParseFromString(self, data: bytes, /) -> object: ...


_GraphDef = TypeVar("_GraphDef", bound=_Message)


@dataclass(frozen=True)
class ShrunkGraph(Generic[_GraphDef]):
    graph_def: _GraphDef
    text_graph: str | None
    """For OpenCV, if the graph needs one."""
    result: ShrinkResult


def shrink(
    input: StrPath,
    output: StrPath | None = None,
    options: ShrinkOptions | None = None,
    progress: Progress = no_progress,
) -> ShrinkResult:
    """Shrinks a TensorFlow model to a `.pb` or an `.onnx` file. Only a dry run needs no output.

    If the result is checked and fails, this raises CheckFailed and leaves the output as it was.
    """
    options, source = options or ShrinkOptions(), Path(input)
    if output is None and not options.dry_run:
        raise UsageError("--output is missing. Name the file to write, or add --dry-run.")
    input_format = identify(source)
    destination = Destination(source, None if output is None else Path(output), options)
    preparing.check_job(options, input_format, destination.is_onnx)
    return _Job(open_model(source, options, progress), destination, options, progress).run()[0]


def shrink_graph(
    graph_def: _GraphDef, options: ShrinkOptions | None = None, progress: Progress = no_progress
) -> ShrunkGraph[_GraphDef]:
    """`shrink` for a GraphDef in memory. That is left as it is; the result has the same class."""
    options = options or ShrinkOptions()
    options.refuse(["signature"], "is for a SavedModel")
    options.refuse(["dry_run"], "is for files; shrink_graph writes no model anyway")
    preparing.check_job(options, Format.BINARY_GRAPH, is_onnx=False)
    model = Model(from_bytes("The graph", graph_def.SerializeToString())).checked()
    result, built = _Job(model, Destination(None, None, options), options, progress).run()

    stream, small = io.BytesIO(), type(graph_def)()
    built.write(stream, progress)
    small.ParseFromString(stream.getvalue())
    return ShrunkGraph(small, built.text_graph.decode() if built.text_graph else None, result)


class _Outcome(NamedTuple):
    built: Built
    weights: list[WeightResult]
    verification: Verification | None
    budget: Budget | None = None
    savings: tuple[Saving, ...] = ()


class _Job:
    """Whatever only some runs need is imported where it is used, to keep the plain run quick."""

    def __init__(
        self, model: Model, destination: Destination, options: ShrinkOptions, progress: Progress
    ) -> None:
        self._original, self._destination = model, destination
        self._options, self._progress = options, progress
        self._config = read_config(Path(options.config), model.main) if options.config else None
        self._model = preparing.pruned(model, self._config, options)
        self._warnings: list[str] = []
        self._cleanup = ExitStack()

    def run(self) -> tuple[ShrinkResult, Built]:
        options, destination = self._options, self._destination
        with self._cleanup, destination.drafting():
            is_widening = options.dtype == "float32" and not destination.is_onnx
            outcome = self._widen() if is_widening else self._narrow()
            result = self._result(outcome)
            passed = outcome.verification is None or outcome.verification.passed
            if passed:
                result = replace(result, written=destination.commit(outcome.built, self._progress))

        if passed and options.save_plan:
            from graphhalf.planning.planfile import render_plan

            write_text(Path(options.save_plan), render_plan(outcome.built.plan))
        if options.report:
            from graphhalf.report.html import render_report

            write_text(Path(options.report), render_report(result))
        if not passed:
            message = f"{result.input}: the shrunk model failed its check, so it was not written."
            raise CheckFailed(message, result)
        return result, outcome.built

    def _widen(self) -> _Outcome:
        source, keep = self._model.graph, self._options.keep
        widening = widen_graph(source, keep)
        built = finish_graph(
            source, widening.graph.main, (), self._options.standalone, self._config
        )
        self._warnings += widening.warnings + unmatched_warnings(keep, [*widening.kept])
        if not widening.widened and self._is_plain_copy(built):
            self._warnings.append("No weight is narrow, so the output is an unchanged copy.")
        verification = None
        if self._options.verify:
            verification = self._checker(None).check(built, None).verification
        return _Outcome(built, accounting.describe_widening(widening), verification)

    def _narrow(self) -> _Outcome:
        options, is_onnx = self._options, self._destination.is_onnx
        target = preparing.make_target(self._model, self._config, options, is_onnx, self._progress)
        selection, warnings = preparing.make_selection(self._model, target, options)
        self._warnings += warnings

        verification = budget = None
        if options.max_error:
            built, verification, budget = self._checker(target.signature).search(target, selection)
        else:
            built = target.build(self._plan(target, selection))
            if options.verify:
                built, verification, _ = self._checker(target.signature).check(built, target)

        if options.dtype != "float32" and all(c.storage == "float32" for c in built.plan):
            copy = ", so the output is an unchanged copy" if self._is_plain_copy(built) else ""
            self._warnings.append(f"Nothing to convert{copy}. {self._why_nothing()}")
        measure = bool(options.report)
        weights = [accounting.describe_choice(c, measure_rounding=measure) for c in built.plan]
        savings = accounting.further_savings(built.plan, selection, options.dtype or "float16")
        return _Outcome(built, weights, verification, budget, () if options.plan else (*savings,))

    def _plan(self, target: Target, selection: Selection) -> Plan:
        if self._options.plan:
            from graphhalf.planning.planfile import read_plan

            return read_plan(Path(self._options.plan), target.weights)
        dtype = self._options.dtype or "float16"
        return make_plan(target.weights, selection, dtype, target.fixed_overhead, self._progress)

    def _checker(self, signature: Signature | None) -> "Checker":
        from tempfile import TemporaryDirectory

        from graphhalf.jobs.checking import Checker

        scratch = Path(self._cleanup.enter_context(TemporaryDirectory(prefix="graphhalf-")))
        return Checker(
            self._original,
            self._config,
            signature,
            self._options,
            self._destination,
            scratch,
            self._progress,
        )

    def _is_plain_copy(self, built: Built) -> bool:
        is_same_form = self._model.format.is_frozen_graph and not self._options.prune
        return is_same_form and not built.is_changed

    def _why_nothing(self) -> str:
        if {c.dtype for c in self._model.main.constants()} & {"float16", "bfloat16", "quint8"}:
            return "The graph is shrunk already; for other storage, start from the original."
        return "`graphhalf inspect` shows where the bytes are."

    def _result(self, outcome: _Outcome) -> ShrinkResult:
        built, options, destination = outcome.built, self._options, self._destination
        text_graph = destination.text_graph(built)
        is_resolved = destination.is_onnx or text_graph or options.dtype == "bfloat16"
        hints = [] if is_resolved else preparing.open_size_notes(self._model)
        return ShrinkResult(
            input=self._original.graph.label,
            input_format=self._original.format.value,
            output=str(destination.output) if destination.output else None,
            written=False,
            dtype="mixed" if options.max_error or options.plan else options.dtype or "float16",
            bytes_before=self._original.size,
            bytes_after=built.size,
            weights=tuple(outcome.weights),
            further_savings=outcome.savings,
            text_graph=str(text_graph) if text_graph else None,
            opencv_line=destination.opencv_line(built),
            notes=(*hints, *built.notes),
            warnings=(*self._warnings, *destination.warnings(built)),
            budget=outcome.budget,
            verification=outcome.verification,
        )

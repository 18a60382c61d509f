"""The main job: open, prepare, plan, build, check, commit, report.

Whatever only some runs need is imported where it is used, to keep the plain run quick.
"""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from graphhalf.core.model import BuiltModel
from graphhalf.core.plan import Plan
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.summary import Outcome, summarize
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection, make_plan, parse_selection, plan_widening
from graphhalf.precision.codecs import FLOAT32
from graphhalf.request.building import shrink_request
from graphhalf.request.request import ErrorBudget, Request
from graphhalf.results import CheckFailed, ShrinkResult
from graphhalf.sources.inputs import ModelInput
from graphhalf.sources.source import Prepared, Source
from graphhalf.support.files import StrPath
from graphhalf.support.progress import Progress, check_progress, no_progress


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...
    def ParseFromString(self, data: bytes, /) -> object: ...


class _KerasModel(Protocol):
    def count_params(self) -> int: ...


_GraphDef = TypeVar("_GraphDef", bound=_Message)


@dataclass(frozen=True)
class ShrunkGraph(Generic[_GraphDef]):
    """What `shrink_graph` returns."""

    graph_def: _GraphDef
    text_graph: str | None
    """The text graph that OpenCV loads with the graph, if it needs one."""
    result: ShrinkResult


def shrink(
    input: StrPath | _KerasModel,
    output: StrPath | None = None,
    options: ShrinkOptions | None = None,
    progress: Progress = no_progress,
) -> ShrinkResult:
    """Shrinks a model, on disk or a Keras one in memory, to a `.pb` or an `.onnx` file.

    Only a dry run needs no output. If the result fails its check, this raises CheckFailed and
    leaves the output as it was.
    """
    model = ModelInput.of(input, "input")
    result, _ = _run(model, shrink_request(model, output, options), progress)
    return result


def shrink_graph(
    graph_def: _GraphDef, options: ShrinkOptions | None = None, progress: Progress = no_progress
) -> ShrunkGraph[_GraphDef]:
    """Shrinks a GraphDef in memory, without changing it. The new one has the same class."""
    model = ModelInput.of_graph(graph_def)
    result, built = _run(model, shrink_request(model, None, options, in_memory=True), progress)
    stream, small = io.BytesIO(), type(graph_def)()
    built.write(stream, progress)
    small.ParseFromString(stream.getvalue())
    return ShrunkGraph(small, built.text_graph.decode() if built.text_graph else None, result)


def _run(
    model: ModelInput, request: Request, progress: Progress
) -> tuple[ShrinkResult, BuiltModel]:
    check_progress(progress)
    with Destination(request) as destination:
        source = model.open(request.preparation, progress)
        destination.protect(source.data_files)
        prepared = source.prepare(request.target, progress, may_edit_in_place=request.check is None)
        known_ops = source.model.known_ops if request.ops else ()
        selection = parse_selection(request.ops, request.keep, known_ops)
        outcome = _plan_build_and_check(source, prepared, selection, request, destination, progress)
        result = summarize(source, prepared, selection, outcome, destination, request)
        result = replace(result, written=not outcome.failure and destination.writes_the_model)
        if result.written and (data_file := destination.stage_data_file(outcome.built, progress)):
            result = replace(result, data_file=str(data_file))
        texts = _plan_and_report(result, outcome, request)
        destination.commit(outcome.built if result.written else None, texts, progress)
    if outcome.failure:
        raise CheckFailed(f"{result.input}: {outcome.failure}", result)
    return result, outcome.built


def _plan_build_and_check(
    source: Source,
    prepared: Prepared,
    selection: Selection,
    request: Request,
    destination: Destination,
    progress: Progress,
) -> Outcome:
    """Plans and builds the model, and checks it unless the request has no check."""
    if request.check is None:
        plan = _plan(prepared, selection, request, progress)
        reads_weights_again = request.report or request.save_plan or request.stored_plan
        built = prepared.model.build(
            plan, may_edit_in_place=not reads_weights_again, progress=progress
        )
        return Outcome(built, not_checked=request.not_checked)

    from graphhalf.jobs.checking import Checker

    checker = Checker(source, prepared, request.target, request.check, destination, progress)
    if isinstance(request.budget, ErrorBudget):
        from graphhalf.jobs.error_budget import search_within_error

        return search_within_error(request.budget, selection, checker)
    if request.budget:
        from graphhalf.jobs.size_budget import search_within_size

        return search_within_size(request.budget, selection, checker)
    plan = _plan(prepared, selection, request, progress)
    return checker.check_plan(plan, may_change_it=request.stored_plan is None)


def _plan(prepared: Prepared, selection: Selection, request: Request, progress: Progress) -> Plan:
    model = prepared.model
    if request.stored_plan:
        return request.stored_plan.choices_for(model.weights, prepared.is_rewritten)
    if request.codec is FLOAT32 and model.signature is None:  # a conversion widens them itself
        return plan_widening(model.narrow_weights, selection)
    return make_plan(model.weights, selection, request.codec, model.fixed_overhead, progress)


def _plan_and_report(result: ShrinkResult, outcome: Outcome, request: Request) -> dict[Path, str]:
    texts = {}
    if request.save_plan and not outcome.failure:
        from graphhalf.planning.planfile import render_plan

        repairs = sorted({repair.name for repair in result.repairs})
        settings = {**request.plan_options, **({"onnx_repairs": repairs} if repairs else {})}
        texts[request.save_plan] = render_plan(outcome.built.plan, settings)
    if request.report:
        from graphhalf.report.html import render_report

        texts[request.report] = render_report(
            result, request.command, outcome.failure, outcome.pictures
        )
    return texts

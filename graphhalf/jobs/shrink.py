"""The main job: open, plan, build, verify, commit, report.

Whatever only some runs need is imported where it is used, to keep the plain run quick.
"""

import io
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Generic, Protocol, TypeVar

from graphhalf.core.model import Built, Model
from graphhalf.core.plan import Plan
from graphhalf.errors import UsageError
from graphhalf.graphdef.reading import from_bytes
from graphhalf.jobs import accounting, usage
from graphhalf.jobs.accounting import Outcome
from graphhalf.jobs.destination import Destination
from graphhalf.jobs.formats import Format, identify
from graphhalf.jobs.opening import Original, model_to_shrink, open_model, original_of
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection, make_plan, parse_selection, plan_widening
from graphhalf.precision.codecs import CODECS, FLOAT16, FLOAT32
from graphhalf.results import CheckFailed, ShrinkResult
from graphhalf.support.files import StrPath, write_text
from graphhalf.support.progress import Progress, no_progress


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
    usage.check_shrinking(options, input_format, destination.format)
    return _run(open_model(source, options, progress), destination, options, progress)[0]


def shrink_graph(
    graph_def: _GraphDef, options: ShrinkOptions | None = None, progress: Progress = no_progress
) -> ShrunkGraph[_GraphDef]:
    """`shrink` for a GraphDef in memory. That is left as it is; the result has the same class."""
    usage.check_in_memory(options := options or ShrinkOptions())
    original = original_of(from_bytes("The graph", graph_def.SerializeToString()), options)
    result, built = _run(original, Destination(None, None, options), options, progress)

    stream, small = io.BytesIO(), type(graph_def)()
    built.write(stream, progress)
    small.ParseFromString(stream.getvalue())
    return ShrunkGraph(small, built.text_graph.decode() if built.text_graph else None, result)


def _run(
    original: Original, destination: Destination, options: ShrinkOptions, progress: Progress
) -> tuple[ShrinkResult, Built]:
    model = model_to_shrink(original, destination.format, options, _respells(options), progress)
    selection = parse_selection(options.ops, options.keep, original.model.known_ops)
    with destination:
        if options.runs_the_model:
            from graphhalf.jobs import attempts, trials

            reference = original.reference(model.signature)
            trial = trials.make_trial(reference, destination.format, options)
            if options.max_error:
                outcome = attempts.within_budget(model, selection, trial, destination, progress)
            else:
                built = model.build(_plan(model, selection, destination, options, progress))
                outcome = attempts.checked(model, built, trial, destination, progress)
        else:
            outcome = Outcome(model.build(_plan(model, selection, destination, options, progress)))
        result = accounting.summarise(original, selection, outcome, destination, options)
        if passed := outcome.verification is None or outcome.verification.passed:
            result = replace(result, written=destination.commit(outcome.built, progress))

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


def _respells(options: ShrinkOptions) -> bool:
    """A plan of version 1 was made for the model as TensorFlow and tf2onnx spell it."""
    if not options.plan:
        return True
    from graphhalf.planning.planfile import version_of

    return version_of(Path(options.plan)) > 1


def _plan(
    model: Model, selection: Selection, to: Destination, options: ShrinkOptions, progress: Progress
) -> Plan:
    if options.plan:
        from graphhalf.planning.planfile import read_plan

        return read_plan(Path(options.plan), model.weights)
    codec = CODECS[options.dtype] if options.dtype else FLOAT16
    if codec is FLOAT32 and to.format != Format.ONNX:  # a conversion has widened them already
        return plan_widening(model.narrow_weights, selection)
    return make_plan(model.weights, selection, codec, model.fixed_overhead, progress)

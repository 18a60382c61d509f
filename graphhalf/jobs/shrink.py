"""The main job: open, plan, build, verify, commit, report.

Whatever only some runs need is imported where it is used, to keep the plain run quick.
"""

import io
from dataclasses import dataclass, replace
from functools import partial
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
from graphhalf.jobs.ledger import Ledger
from graphhalf.jobs.opening import (
    Opened,
    model_to_shrink,
    open_keras,
    open_model,
    open_onnx,
    original_of,
)
from graphhalf.jobs.replay import Recipe, recipe_for
from graphhalf.options import ShrinkOptions
from graphhalf.planning.selection import Selection, make_plan, parse_selection, plan_widening
from graphhalf.precision.codecs import CODECS, FLOAT16, FLOAT32
from graphhalf.results import CheckFailed, ShrinkResult
from graphhalf.support.files import StrPath, as_path
from graphhalf.support.progress import Progress, no_progress


class _Message(Protocol):
    def SerializeToString(self) -> bytes: ...
    def ParseFromString(self, data: bytes, /) -> object: ...


class _KerasModel(Protocol):
    def count_params(self) -> int: ...


_GraphDef = TypeVar("_GraphDef", bound=_Message)


@dataclass(frozen=True)
class ShrunkGraph(Generic[_GraphDef]):
    graph_def: _GraphDef
    text_graph: str | None
    """For OpenCV, if the graph needs one."""
    result: ShrinkResult


def shrink(
    input: StrPath | _KerasModel,
    output: StrPath | None = None,
    options: ShrinkOptions | None = None,
    progress: Progress = no_progress,
) -> ShrinkResult:
    """Shrinks a model, on disk or a Keras one in memory, to a `.pb` or an `.onnx` file.

    Only a dry run needs no output. If the result is checked and fails, this raises CheckFailed and
    leaves the output as it was.
    """
    options = usage.checked_options(options, ShrinkOptions, progress)
    source = None if usage.is_keras_model(input) else as_path(input, "input")
    target = None if output is None else as_path(output, "output")
    if output is None and not options.dry_run:
        raise UsageError("--output is missing. Name the file to write, or add --dry-run.")
    ledger = Ledger(source, input_format := identify(source) if source else Format.KERAS, options)
    destination = Destination(ledger, target, options)
    if input_format == Format.ONNX != destination.format:
        raise UsageError(f"{source} is an ONNX model, so give --output a name that ends in .onnx.")
    usage.check_shrinking(options, input_format, destination.format)
    recipe = recipe_for(options, destination.format)
    if source is None:
        original = open_keras(input, recipe.options, progress)
    elif input_format == Format.ONNX:
        return _shrink_onnx(source, ledger, destination, recipe, progress)
    else:
        original = open_model(source, recipe.options, progress, recipe.is_of_version_1)
    model = model_to_shrink(original, destination.format, recipe, progress)
    return _run(original, model, destination, recipe, progress)[0]


def _shrink_onnx(
    source: Path, ledger: Ledger, destination: Destination, recipe: Recipe, progress: Progress
) -> ShrinkResult:
    options = recipe.options
    is_cut = options.prune or (options.slim and bool(options.inputs or options.outputs))
    opened = open_onnx(source, options, prune=is_cut)
    ledger.also_reads(opened.data_files)
    model = opened.model.slimmed(recipe.keep) if options.slim else opened.model
    return _run(opened, model, destination, recipe, progress)[0]


def shrink_graph(
    graph_def: _GraphDef, options: ShrinkOptions | None = None, progress: Progress = no_progress
) -> ShrunkGraph[_GraphDef]:
    """`shrink` for a GraphDef in memory. That is left as it is; the result has the same class."""
    options = usage.checked_options(options, ShrinkOptions, progress)
    usage.check_in_memory(graph_def, options)
    destination = Destination(Ledger(None, Format.BINARY_GRAPH, options), None, options)
    recipe = recipe_for(options, destination.format)
    original = original_of(from_bytes("The graph", graph_def.SerializeToString()), recipe.options)
    model = model_to_shrink(original, destination.format, recipe, progress)
    result, built = _run(original, model, destination, recipe, progress)

    stream, small = io.BytesIO(), type(graph_def)()
    built.write(stream, progress)
    small.ParseFromString(stream.getvalue())
    return ShrunkGraph(small, built.text_graph.decode() if built.text_graph else None, result)


def _run(
    original: Opened, model: Model, destination: Destination, recipe: Recipe, progress: Progress
) -> tuple[ShrinkResult, Built]:
    options = recipe.options
    ops = options.ops or (["all"] if options.max_size else [])  # every byte counts then
    selection = parse_selection(ops, options.keep, original.model.known_ops if ops else ())
    plan = partial(_plan, original, model, selection, options, progress)
    with destination:
        if options.runs_the_model:
            from graphhalf.jobs.attempts import attempt

            outcome = attempt(original, model, selection, plan, destination, options, progress)
        else:
            reads_weights_again = options.report or options.save_plan
            outcome = Outcome(model.build(plan(), is_last=not reads_weights_again))
        result = accounting.summarise(original, selection, outcome, destination, options)
        failure = outcome.refusal
        if not failure and outcome.verification and not outcome.verification.passed:
            failure = "the shrunk model failed its check, so it was not written."
        result = replace(result, written=not failure and destination.is_real)
        texts = _texts(result, outcome.built.plan, recipe, failure)
        destination.commit(outcome.built if result.written else None, texts, progress)
    if failure:
        raise CheckFailed(f"{result.input}: {failure}", result)
    return result, outcome.built


def _texts(
    result: ShrinkResult, plan: Plan, recipe: Recipe, failure: str | None
) -> dict[Path, str]:
    texts, options = {}, recipe.options
    if options.save_plan and not failure:
        from graphhalf.planning.planfile import render_plan

        texts[Path(options.save_plan)] = render_plan(plan, recipe.recorded())
    if options.report:
        from graphhalf.jobs.command import command_line
        from graphhalf.report.html import render_report

        texts[Path(options.report)] = render_report(result, command_line(result, options), failure)
    return texts


def _plan(
    original: Opened, model: Model, selection: Selection, options: ShrinkOptions, progress: Progress
) -> Plan:
    if options.plan:
        from graphhalf.planning.planfile import read_plan

        is_frozen_here = not (original.format.is_frozen_graph or original.format == Format.ONNX)
        is_rewritten = is_frozen_here or options.slim or model.signature is not None
        return read_plan(Path(options.plan), model.weights, may_lack_some=is_rewritten)
    codec = CODECS[options.dtype] if options.dtype else FLOAT16
    if codec is FLOAT32 and model.signature is None:  # a conversion has widened them already
        return plan_widening(model.narrow_weights, selection)
    return make_plan(model.weights, selection, codec, model.fixed_overhead, progress)

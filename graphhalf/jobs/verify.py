"""The `verify` job: running an original and a shrunk file on the same inputs."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from graphhalf.core.model import Model
from graphhalf.core.running import ModelFile
from graphhalf.core.signature import NamedEnds, Signature
from graphhalf.errors import InputError
from graphhalf.graphdef.model import GraphDefModel
from graphhalf.graphdef.opencv import text_file
from graphhalf.graphdef.probe import check_affordable
from graphhalf.graphdef.scopes import Scope
from graphhalf.graphdef.signature import likely_outputs, resolve_signature
from graphhalf.jobs import usage
from graphhalf.jobs.formats import Format, identify
from graphhalf.jobs.opening import Opened, Original, open_model, open_onnx
from graphhalf.jobs.trials import make_trial
from graphhalf.options import VerifyOptions
from graphhalf.results import Verification
from graphhalf.support import optional
from graphhalf.support.files import StrPath, as_path, scratch_folder
from graphhalf.support.progress import Progress, no_progress
from graphhalf.verification.blame import changed_weights, explained
from graphhalf.verification.trial import is_numeric_failure

_RENAMED = (
    "The weights have other names, as after --slim, so the cause cannot be traced. "
    "Shrink the model again with --verify."
)


class _Shrunk(NamedTuple):
    model: Model
    file: ModelFile
    signature: Signature | None
    float32_twin: Callable[[], Model | None]


def verify(
    original: StrPath,
    small: StrPath,
    options: VerifyOptions | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Compares the two models' outputs in each runtime that can run them.

    A model that fails gives a result whose `passed` is False. It raises if no check can be run.
    """
    options = usage.checked_options(options, VerifyOptions, progress)
    original, small = as_path(original, "original"), as_path(small, "small")
    small_format = identify(small)
    if small_format != Format.ONNX and not small_format.is_frozen_graph:
        raise InputError(
            f"{small} is a {small_format.value}. Name the original first, then the .pb or .onnx."
        )
    usage.check_verifying(options, small_format)
    with scratch_folder() as scratch:
        source, shrunk = _open_both(original, small, options, scratch, progress)
        trial = make_trial(source.reference(shrunk.signature), small_format, options, progress)
        result = trial.judge(shrunk.file, progress)
        if is_numeric_failure(result) and (twin := shrunk.float32_twin()):
            if not _share_names(twin, shrunk.model):
                return replace(result, warnings=(*result.warnings, _RENAMED))
            changed = changed_weights(twin, shrunk.model)
            return explained(result, trial, shrunk.file, twin, changed, progress)
    return result


def _share_names(original: Model, small: Model) -> bool:
    """Whether most of the narrow values can be traced to their weights."""
    names = {weight.name for weight in original.weights}
    return sum(w.count if w.name in names else -w.count for w in small.narrow_weights) >= 0


def _open_both(
    original: Path, small: Path, options: VerifyOptions, scratch: Path, progress: Progress
) -> tuple[Opened, _Shrunk]:
    is_onnx = identify(small) == Format.ONNX
    if identify(original) != Format.ONNX:
        source = open_model(original, options, progress)
        shrunk = _open_export(small, source) if is_onnx else _open_graph(small, source, scratch)
        return source, shrunk
    if not is_onnx:
        raise InputError(f"{small} is not ONNX, as {original} is. Name the original first.")
    return _open_onnx_pair(original, small, options)


def _open_onnx_pair(original: Path, small: Path, options: VerifyOptions) -> tuple[Opened, _Shrunk]:
    """If the small one was pruned, the original is cut in the same way."""
    shrunk = open_onnx(small, options, prune=False)
    opened = open_onnx(original, VerifyOptions(), prune=False)
    ends, whole = shrunk.signature, opened.signature
    is_cut = (ends.input_names, ends.outputs) != (whole.input_names, whole.outputs)
    if is_cut or options.input_shapes:
        options = replace(options, inputs=ends.input_names, outputs=ends.outputs)
        opened = open_onnx(original, options, prune=is_cut)
    file = ModelFile(small, None, shrunk.model.loading)
    return opened, _Shrunk(shrunk.model, file, None, lambda: opened.model)


def _open_graph(path: Path, original: Original, scratch: Path) -> _Shrunk:
    opened, deployment = open_model(path, VerifyOptions()), original.model.deployment
    check_affordable(graph := opened.model.graph)
    model = GraphDefModel(graph, deployment, path if opened.format == Format.BINARY_GRAPH else None)
    own = deployment.own_text_graph
    file = model.file(scratch, _text_graph_of(path, own.path if own else None))
    return _Shrunk(
        model,
        file,
        _signature_if_pruned(original, graph.main),
        lambda: original.for_opencv(deployment),
    )


def _open_export(path: Path, original: Original) -> _Shrunk:
    from graphhalf.export.model import as_exported, export, signature_in
    from graphhalf.onnx.reading import read_onnx

    model, graph = as_exported(read_onnx(path)), original.model.graph
    signature = signature_in(graph, model, str(path))

    def twin() -> Model | None:  # the conversion is repeatable
        return export(graph, signature) if optional.is_installed("tf2onnx") else None

    return _Shrunk(model, ModelFile(path, None, model.loading), signature, twin)


def _text_graph_of(small: Path, own: Path | None) -> Path | None:
    """The text graph that graphhalf wrote beside it, else the user's."""
    if text_file.is_ours(ours := text_file.path_beside(small)):
        return ours
    beside = small.with_suffix(".pbtxt")
    is_users = beside != small and beside.is_file() and not text_file.is_ours(beside)
    return own or (beside if is_users else None)


def _signature_if_pruned(original: Original, small: Scope) -> Signature | None:
    main, outputs = original.model.graph.main, likely_outputs(small)
    declared = original.unfrozen.outputs if original.unfrozen else ()
    is_whole = small.nodes.keys() >= {*(declared or likely_outputs(main))}
    if is_whole or not outputs or not main.nodes.keys() >= {*outputs}:
        return None
    signature = resolve_signature(small, NamedEnds(outputs=outputs))
    return signature if main.nodes.keys() >= {*signature.input_names} else None

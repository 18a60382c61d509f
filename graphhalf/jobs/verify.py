"""The `verify` job: running an original and a shrunk file on the same inputs."""

import tempfile
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphhalf.core.running import ModelFile
from graphhalf.core.signature import Signature
from graphhalf.errors import InputError
from graphhalf.graphdef.model import FrozenTarget
from graphhalf.graphdef.opencv import text_file
from graphhalf.graphdef.opencv.loading import why_not_loadable
from graphhalf.graphdef.opencv.own_text_graph import Config, read_config
from graphhalf.graphdef.signature import likely_outputs, resolve_signature
from graphhalf.jobs.formats import Format, identify
from graphhalf.jobs.opening import Model, open_model
from graphhalf.options import VerifyOptions
from graphhalf.results import Verification
from graphhalf.runtimes.tensorflow import check_affordable
from graphhalf.support import optional
from graphhalf.support.files import StrPath
from graphhalf.support.progress import Progress, no_progress
from graphhalf.verification.blame import blame, changed_weights
from graphhalf.verification.setup import set_up
from graphhalf.verification.trial import Trial, is_numeric_failure


def verify(
    original: StrPath,
    small: StrPath,
    options: VerifyOptions | None = None,
    progress: Progress = no_progress,
) -> Verification:
    """Compares the two models' outputs in each runtime that can run them.

    A model that fails gives a result whose `passed` is False. It raises if no check can be run.
    """
    options, small = options or VerifyOptions(), Path(small)
    small_format = identify(small)
    if small_format != Format.ONNX and not small_format.is_frozen_graph:
        raise InputError(
            f"{small} is a {small_format.value}. Name the original first, then the .pb or .onnx."
        )
    model = open_model(Path(original), options, progress)
    if small_format == Format.ONNX:
        options.refuse(["config"], "is for a .pb; an ONNX model is compared with TensorFlow")
        return _verify_onnx(model, small, options, progress)
    config = read_config(Path(options.config), model.main) if options.config else None
    return _verify_graph(model, config, open_model(small, VerifyOptions()), options, progress)


def _verify_graph(
    model: Model, config: Config | None, small: Model, options: VerifyOptions, progress: Progress
) -> Verification:
    assert small.path
    check_affordable(small.scopes)
    text_graph = _text_graph_of(small.path, config)
    setup = set_up(model, config, options, _signature_if_pruned(model, small))
    with tempfile.TemporaryDirectory(prefix="graphhalf-") as scratch:
        file = ModelFile(small.binary_file(Path(scratch)), text_graph)
        obstacle = why_not_loadable(small.main, has_text_graph=text_graph is not None)
        trial = Trial(model, config, setup, options)
        result = trial.judge(file, not_for_opencv=obstacle, progress=progress)
    if not is_numeric_failure(result):
        return result
    target = FrozenTarget(model.scopes, config=config)
    changed = changed_weights(target, small.graph)
    return replace(result, blame=blame(target, changed, setup, result.tolerance, progress))


def _verify_onnx(
    model: Model, small: Path, options: VerifyOptions, progress: Progress
) -> Verification:
    from graphhalf.onnx.model import OnnxTarget
    from graphhalf.onnx.reading import read_onnx

    onnx_file = read_onnx(small)
    signature = onnx_file.signature_in(model.main)
    setup = set_up(model, None, options, signature)
    file = ModelFile(small, is_onnx=True, channels_first=onnx_file.channels_first)
    result = Trial(model, None, setup, options).judge(file, progress=progress)
    if not is_numeric_failure(result):
        return result
    if not optional.is_installed("tf2onnx"):
        return result
    # The conversion is repeatable, so it gives the float32 twin of the file's weights.
    target, decoded = OnnxTarget(model.scopes, signature), onnx_file.decoded_weights()
    changed = {
        weight.name: values
        for weight in target.weights
        if (values := decoded.get(weight.name)) is not None and values.shape == weight.shape
        if not np.array_equal(values, weight.values())
    }
    return replace(result, blame=blame(target, changed, setup, result.tolerance, progress))


def _text_graph_of(small: Path, config: Config | None) -> Path | None:
    """The one that graphhalf wrote beside it, else the user's."""
    if text_file.is_ours(ours := text_file.path_beside(small)):
        return ours
    if config:
        return config.path
    beside = small.with_suffix(".pbtxt")
    return beside if beside != small and beside.is_file() else None


def _signature_if_pruned(model: Model, small: Model) -> Signature | None:
    outputs = likely_outputs(small.main)
    is_whole = small.main.nodes.keys() >= {*(model.outputs or likely_outputs(model.main))}
    if is_whole or not outputs or not model.main.nodes.keys() >= {*outputs}:
        return None
    signature = resolve_signature(small.main, outputs=outputs)
    return signature if model.main.nodes.keys() >= {*signature.input_names} else None

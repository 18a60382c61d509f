"""One original and one set of inputs, against which shrunk models are tried in each runtime."""

import tempfile
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from graphhalf.core.running import ModelFile, Run, Runtime, as_run_error
from graphhalf.errors import RunError, UsageError
from graphhalf.graphdef import outputs
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.own_text_graph import Config
from graphhalf.graphdef.scopes import node_name
from graphhalf.graphdef.signature import is_channels_last
from graphhalf.jobs.opening import Model
from graphhalf.options import RUNTIMES, VerifyOptions
from graphhalf.results import RuntimeCheck, Verification
from graphhalf.runtimes import tensorflow
from graphhalf.runtimes.onnxruntime import OnnxRuntime
from graphhalf.runtimes.opencv import OpenCV
from graphhalf.support import optional
from graphhalf.support.progress import Progress, no_progress, tracked
from graphhalf.support.text import listed
from graphhalf.verification import comparison
from graphhalf.verification.setup import Setup

_PACKAGES = {"tensorflow": "tensorflow", "opencv": "cv2", "onnxruntime": "onnxruntime"}


class _Skipped(Exception):
    pass


def is_numeric_failure(result: Verification) -> bool:
    """As opposed to a model that does not load, which other storage would not mend."""
    return not result.passed and all(c.outputs for c in result.runtimes if c.status == "failed")


class Trial:
    def __init__(
        self,
        model: Model,
        config: Config | None,
        setup: Setup,
        options: VerifyOptions,
    ) -> None:
        self._tolerance = options.error_limit
        tensorflow.check_affordable(model.scopes)
        self._model, self._config, self._setup, self._options = model, config, setup, options
        self._net = config.graph.main if config else model.main
        self._unordered = outputs.after_suppression(model.main) | outputs.after_suppression(
            self._net
        )
        self._runtimes: dict[str, Runtime] = {
            "tensorflow": tensorflow.TensorFlow(),
            "opencv": OpenCV(options.opencv_python),
            "onnxruntime": OnnxRuntime(),
        }
        self._references: dict[str, Run | RunError] = {}

    def judge(
        self,
        small: ModelFile,
        *,
        not_for_opencv: str | None = None,
        progress: Progress = no_progress,
    ) -> Verification:
        """`not_for_opencv` says why OpenCV is not meant to load `small`, if that is so."""
        checks, warnings = [], list(self._setup.warnings)
        for name in tracked(self._runtime_names(small), "Verifying", progress):
            try:
                checks.append(self._check(name, small, not_for_opencv, warnings))
            except _Skipped as reason:
                if name in self._options.runtimes or (
                    name == "opencv" and self._options.opencv_python and not self._options.runtimes
                ):
                    raise RunError(f"The check in {name} cannot be run: {reason}.") from reason
                checks.append(RuntimeCheck(name, "skipped", problem=str(reason)))
        if all(check.status == "skipped" for check in checks):
            reasons = " ".join(f"{check.runtime}: {check.problem}." for check in checks)
            raise RunError(f"No runtime could run the check. {reasons}")
        return Verification(
            passed=all(check.status != "failed" for check in checks),
            tolerance=self._tolerance,
            samples=len(self._setup.feeds),
            random_input=not self._options.samples,
            runtimes=tuple(checks),
            warnings=tuple(dict.fromkeys(warnings)),
        )

    def _runtime_names(self, small: ModelFile) -> list[str]:
        unable = "tensorflow" if small.is_onnx else "onnxruntime"
        if unable in self._options.runtimes:
            kind = "an ONNX model" if small.is_onnx else "a .pb"
            raise UsageError(f"--runtime {unable} cannot run {kind}. Choose another runtime.")
        return [
            name for name in dict.fromkeys(self._options.runtimes or RUNTIMES) if name != unable
        ]

    def _check(
        self, name: str, small: ModelFile, not_for_opencv: str | None, warnings: list[str]
    ) -> RuntimeCheck:
        # Where this runtime has no original of its own to run, TensorFlow gives the reference.
        is_cross = name != "tensorflow" and (
            small.is_onnx or not self._model.format.is_frozen_graph
        )
        source = "tensorflow" if is_cross else name
        self._check_installed(name)
        self._check_installed(source)
        reference = self._reference(source)
        if name == "opencv" and not_for_opencv:
            raise _Skipped(not_for_opencv)
        try:
            run = self._run(name, small, list(reference.outputs))
        except RunError as error:
            if is_cross and name == "opencv" and (small.is_onnx or not self._frozen_runs_in(name)):
                # There is no sign that shrinking is the cause.
                remedy = "" if small.is_onnx else f". {importer.USE_ONNX}"
                raise _Skipped(f"it cannot run this model: {error}{remedy}") from error
            problem = f"it runs the original, but not the shrunk model: {error}"
            return RuntimeCheck(name, "failed", None, source, problem=problem)

        checks = []
        for output, wanted in reference.outputs.items():
            got = run.outputs[output]
            if is_cross and name == "opencv":
                got = comparison.in_layout_of(wanted, got)
            if node_name(output) in self._unordered:
                got = comparison.in_row_order_of(wanted, got)
            is_scores = outputs.is_class_scores(self._model.main, output)
            checks.append(
                comparison.check_output(
                    output, wanted, got, self._tolerance, is_class_scores=is_scores
                )
            )
            warnings += filter(None, [comparison.weakness(output, wanted, self._inputs_differ())])
            if not checks[-1].passed and node_name(output) in self._unordered:
                warnings.append(self._suppression_hint())
        passed = all(check.passed for check in checks)
        return RuntimeCheck(
            name, "passed" if passed else "failed", run.version, source, tuple(checks)
        )

    def _frozen_runs_in(self, name: str) -> bool:
        try:
            self._run_frozen(name, self._setup.opencv_outputs)
        except RunError:
            return False
        return True

    def _check_installed(self, name: str) -> None:
        is_elsewhere = name == "opencv" and self._options.opencv_python
        if not is_elsewhere and not optional.is_installed(_PACKAGES[name]):
            command = optional.install_command(_PACKAGES[name])
            raise _Skipped(f"{name} is not installed; in your graphhalf clone, run `{command}`")

    def _reference(self, name: str) -> Run:
        if name not in self._references:
            try:
                self._references[name] = self._run_original(name)
            except RunError as error:
                self._references[name] = error
        if isinstance(reference := self._references[name], Run):
            return reference
        remedy = f". {importer.USE_ONNX}" if name == "opencv" else ""
        raise _Skipped(f"{name} cannot run the original: {reference}{remedy}")

    def _run_original(self, name: str) -> Run:
        model, signature = self._model, self._setup.signature
        names = self._setup.opencv_outputs if name == "opencv" else signature.outputs
        if model.call_unfrozen and set(names) <= set(model.outputs) and not self._is_cut():
            with as_run_error():
                results = [model.call_unfrozen(feed) for feed in self._setup.feeds]
            return Run(tensorflow.version(), {n: [result[n] for result in results] for n in names})
        if name == "opencv" and not self._config and self._is_cut():
            raise RunError("it takes input only at a Placeholder")
        return self._run_frozen(name, names)

    def _run_frozen(self, name: str, names: Sequence[str]) -> Run:
        config = self._config.path if self._config else None
        with tempfile.TemporaryDirectory(prefix="graphhalf-") as scratch:
            file = self._model.binary_file(Path(scratch))
            return self._run(name, ModelFile(file, config), names)

    def _run(self, name: str, file: ModelFile, names: Sequence[str]) -> Run:
        if name == "opencv" and not file.is_onnx:
            inputs = self._setup.signature.input_names
            file = replace(
                file,
                channels_first=frozenset(
                    n for n in inputs if is_channels_last(self._model.main, n)
                ),
                layer_names={output: outputs.layer_names(self._net, output) for output in names},
            )
        return self._runtimes[name].run(file, self._setup.feeds, names)

    def _is_cut(self) -> bool:
        nodes = self._model.main.nodes
        return any(
            nodes[node_name(n)].op != "Placeholder" for n in self._setup.signature.input_names
        )

    def _inputs_differ(self) -> bool:
        first, *others = self._setup.feeds
        return not first or any(
            not np.array_equal(first[name], feed[name]) for feed in others for name in first
        )

    def _suppression_hint(self) -> str:
        heads = outputs.raw_heads(self._model.main)
        example = f", such as {listed(heads)}" if heads else ""
        return (
            "A detection can come or go on a tiny change of its score. For a steadier check, give "
            f"--outputs from before non-maximum suppression{example}."
        )

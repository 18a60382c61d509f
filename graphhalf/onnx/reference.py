"""Setting an ONNX model up as the original in a check."""

import re
from collections.abc import Sequence
from functools import partial
from pathlib import Path

import onnx_ir as ir

from graphhalf.core.model import OutputHints, Reference
from graphhalf.core.running import Feed, ModelFile, Run, Runner
from graphhalf.core.signature import Signature
from graphhalf.errors import UsageError
from graphhalf.onnx.model import OnnxModel
from graphhalf.onnx.signature import describe_input, with_inner_layers
from graphhalf.onnx.values import read_by, value_names
from graphhalf.onnx.writing import write_scratch_copy
from graphhalf.runtimes.onnxruntime import OnnxRuntime, Session
from graphhalf.support.files import scratch_folder

_SCORING = ("ArgMax", "Gemm", "LogSoftmax", "MatMul", "Softmax")
_SELECTING, _LAYERS = ("NonMaxSuppression", "TopK"), ("Conv", "Gemm", "MatMul")


def set_up_reference(original: OnnxModel, path: Path | None, signature: Signature) -> Reference:
    """Returns the model as the original in a check. `path` is a file that holds just this model."""
    for tensor in signature.inputs:
        if tensor.dtype in ("map", "sequence"):
            raise UsageError(
                f"The input {tensor.name} is a {tensor.dtype}, and a check can feed only tensors. "
                "Shrink the model with --no-verify."
            )
    model, shapes = original.model, {x.name: x.shape or () for x in signature.inputs}
    optional = [value for value in model.graph.inputs if value.name in original.optional_inputs]

    def file(scratch: Path) -> ModelFile:
        if path is None:
            write_scratch_copy(model, scratch / "original.onnx")
        return ModelFile(path or scratch / "original.onnx", None, original.hints)

    def load() -> Runner:
        with scratch_folder() as scratch:
            session = Session(str(file(scratch).path), original.hints.takes_channels_first)
        return partial(session.run, tensors=signature.outputs)

    def run_inner(feeds: Sequence[Feed], names: Sequence[str]) -> Run:
        with scratch_folder() as scratch:
            return OnnxRuntime().run(with_inner_layers(file(scratch), scratch)[0], feeds, names)

    def is_channels_last(name: str) -> bool:
        shape = shapes.get(name, ())
        return shape[-1:] in ((1,), (3,)) and shape[-3:-2] not in ((1,), (3,))

    return Reference(
        signature=signature,
        runtime="onnxruntime",
        load=load,
        run_inner=run_inner,
        file=file,
        is_own_file=True,
        is_cut=False,
        opencv_outputs=None,
        is_channels_last=is_channels_last,
        optional_inputs={x.name or "": describe_input(x) for x in optional},
        inner_names=value_names(model),
        output_hints=OutputHints(
            class_scores={
                value.name or "" for value in model.graph.outputs if _is_class_scores(value)
            },
            sigmoids={x.name or "" for x in model.graph.outputs if _last_op(x) == "Sigmoid"},
            unordered=_selected_outputs(model.graph),
        ),
        warnings=(),
    )


def _selected_outputs(graph: ir.Graph) -> set[str]:
    """Returns the outputs whose rows are selected by their scores, and so can swap places."""
    selected: set[ir.Value] = set()
    for node in graph:
        if node.op_type in _SELECTING or not selected.isdisjoint(read_by(node)):
            # A layer after the selection, as in a mixture of experts, gives values in fixed places.
            selected.update(node.outputs if node.op_type not in _LAYERS else ())
    return {value.name or "" for value in graph.outputs if value in selected}


def _is_class_scores(value: ir.Value) -> bool:
    is_named_so = re.search("logit|softmax|prob", value.name or "", re.IGNORECASE)
    return bool(is_named_so) or _last_op(value) in _SCORING


def _last_op(value: ir.Value | None) -> str | None:
    while value and (node := value.producer()):
        if node.op_type not in ("Add", "Cast", "Flatten", "Identity", "Reshape", "Squeeze"):
            return node.op_type
        value = node.inputs[0]
    return None

"""The `inspect` job: what a model holds, and what shrinking it would give."""

from collections import Counter
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from graphhalf.core.model import Model
from graphhalf.core.signature import Signature
from graphhalf.core.weight import Role, Weight
from graphhalf.errors import InputError, did_you_mean
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.signature import describe_input, likely_inputs, likely_outputs, plain_name
from graphhalf.jobs import promises, usage
from graphhalf.jobs.formats import Format, identify
from graphhalf.jobs.opening import Original, open_model, open_onnx
from graphhalf.options import VerifyOptions
from graphhalf.planning.guard import hazard_of
from graphhalf.planning.selection import Selection, make_plan, plan_widening
from graphhalf.precision.codecs import BFLOAT16, FLOAT16, FLOAT32, PLAIN_CODECS, Codec
from graphhalf.precision.floats import Array
from graphhalf.results import Inspection, WeightInfo
from graphhalf.support.arguments import check_type
from graphhalf.support.files import StrPath, as_path

if TYPE_CHECKING:
    from graphhalf.jobs.onnx_input import OnnxOriginal

_PARTS: dict[Role, str] = {
    "computed_kernel": "inputs to computed kernels",
    "unused": "unused Consts",
    "other": "other float32 Consts",
}


def inspect(
    model: StrPath, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Inspection:
    """Describes a model. For a frozen graph this needs no TensorFlow."""
    opened = _open(model, signature, outputs)
    outline = (
        _outline_of_graph(opened) if isinstance(opened, Original) else _outline_of_onnx(opened)
    )
    weights, default, is_onnx = opened.model.weights, outline.default, opened.format == Format.ONNX
    codecs = [codec for codec in PLAIN_CODECS.values() if not (is_onnx and codec is BFLOAT16)]

    def size(selection: Selection, codec: Codec) -> int:
        if codec is FLOAT32:
            return opened.model.size_with(plan_widening(opened.model.narrow_weights, selection))
        return opened.model.size_with(make_plan(weights, selection, codec))

    support = default.build(make_plan(default.weights, Selection(), FLOAT16)).support
    return Inspection(
        input=opened.label,
        input_format=opened.format.value,
        bytes=opened.size,
        nodes=outline.ops.total(),
        inputs=outline.signature.inputs,
        outputs=outline.signature.outputs,
        ops=dict(outline.ops.most_common()),
        bytes_by_part=_bytes_by_part(opened.size, weights, outline.other_constants),
        weights=tuple(map(_describe, sorted(weights, key=lambda w: -w.stored_bytes))),
        sizes={codec.name: size(Selection(), codec) for codec in codecs},
        sizes_with_ops_all={c.name: size(Selection(everything=True), c) for c in codecs},
        opencv_missing_ops=outline.missing_ops,
        opencv_releases=support.releases,
        opencv_notes=tuple(promises.notes_on(support, is_onnx)),
    )


class _Outline(NamedTuple):
    ops: Counter[str]
    signature: Signature
    other_constants: list[tuple[str, int]]
    """The type and size of each that is not float32."""
    default: Model
    """As the main command would shrink it."""
    missing_ops: tuple[str, ...] = ()


def _outline_of_graph(opened: Original) -> _Outline:
    main, scopes = opened.model.graph.main, opened.model.graph.scopes.values()
    inputs = tuple(describe_input(main, name) for name in likely_inputs(main))
    outputs = (opened.unfrozen and opened.unfrozen.outputs) or tuple(likely_outputs(main))
    constants = (constant for scope in scopes for constant in scope.constants())
    default = opened.model if opened.format.is_frozen_graph else opened.for_opencv(Deployment())
    return _Outline(
        Counter(node.op for scope in scopes for node in scope.node_list),
        Signature(inputs, outputs),
        [(each.dtype, each.stored_bytes) for each in constants if each.dtype != "float32"],
        default,
        tuple(importer.missing_ops(default.graph.main)),
    )


def _outline_of_onnx(opened: "OnnxOriginal") -> _Outline:
    tensors = opened.constants().values()
    typed = [(each.dtype.numpy().name, each.nbytes) for each in tensors]
    others = [(dtype, size) for dtype, size in typed if dtype != "float32"]
    return _Outline(opened.model.op_counts, opened.signature, others, opened.model)


def load_tensor(
    model: StrPath, name: str, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Array:
    """The value of a Const, or of a node that only decodes one. 16-bit floats come as float32."""
    check_type("name", name, str)
    if not isinstance(opened := _open(model, signature, outputs), Original):
        return opened.tensor(name)
    name, known = plain_name(name), []
    for scope in opened.model.graph.scopes.values():
        evaluator = ConstantEvaluator(scope)
        for node_name, node in scope.nodes.items():
            if not evaluator.is_constant(node_name):
                continue
            known.append(scope.qualified(node_name))
            if known[-1] != name:
                continue
            if constant := scope.constant(node):
                if constant.is_numeric:
                    return constant.values()
                if constant.dtype == "string":
                    return np.array(constant.tensor.string_val, object)
            elif (values := evaluator.value(node_name)) is not None:
                return values
            raise InputError(f"{model}: {name} is of a kind that graphhalf cannot decode.")
    raise InputError(
        f"{model} has no constant named {name}.{did_you_mean(name, known)} "
        "`graphhalf inspect --json` lists them."
    )


def _open(
    model: StrPath, signature: str | None, outputs: Sequence[str]
) -> "Original | OnnxOriginal":
    options, path = VerifyOptions(signature=signature, outputs=outputs), as_path(model, "model")
    usage.check_inspecting(options, format := identify(path))
    return (
        open_onnx(path, options, prune=False)
        if format == Format.ONNX
        else open_model(path, options)
    )


def _describe(weight: Weight) -> WeightInfo:
    extremes = weight.extremes
    hazard = hazard_of(weight, FLOAT16)
    risk = hazard.detail if hazard else None
    return WeightInfo(
        weight.name,
        weight.shape,
        weight.stored_bytes,
        weight.ops,
        extremes.low,
        extremes.high,
        risk,
    )


def _bytes_by_part(
    size: int, weights: Sequence[Weight], others: list[tuple[str, int]]
) -> dict[str, int]:
    parts: Counter[str] = Counter()
    for weight in weights:
        part = f"{weight.ops[0]} kernels" if weight.role == "kernel" else _PARTS[weight.role]
        parts[part] += weight.stored_bytes
    for dtype, stored_bytes in others:
        parts[f"{dtype} Consts"] += stored_bytes
    parts["graph structure"] = size - parts.total()
    return {part: size for part, size in parts.most_common() if size > 0}

"""The `inspect` job: what a model holds, and what shrinking it would give."""

from collections import Counter
from collections.abc import Sequence

import numpy as np

from graphhalf.core.weight import Role, Weight
from graphhalf.errors import InputError, did_you_mean
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.opencv.deployment import Deployment
from graphhalf.graphdef.signature import describe_input, likely_inputs, likely_outputs, plain_name
from graphhalf.jobs import promises, usage
from graphhalf.jobs.opening import Original, open_model
from graphhalf.options import VerifyOptions
from graphhalf.planning.guard import hazard_of
from graphhalf.planning.selection import Selection, make_plan, plan_widening
from graphhalf.precision.codecs import CODECS, FLOAT16, FLOAT32, Codec
from graphhalf.precision.floats import Array
from graphhalf.results import Inspection, WeightInfo
from graphhalf.support.arguments import check_type
from graphhalf.support.files import StrPath, as_path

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
    graph, weights = opened.model.graph, opened.model.weights
    op_counts = Counter(node.op for scope in graph.scopes.values() for node in scope.node_list)

    def size(selection: Selection, codec: Codec) -> int:
        if codec is FLOAT32:
            return opened.model.size_with(plan_widening(opened.model.narrow_weights, selection))
        return opened.model.size_with(make_plan(weights, selection, codec))

    default = opened.model if opened.format.is_frozen_graph else opened.for_opencv(Deployment())
    support = default.build(make_plan(default.weights, Selection(), FLOAT16)).support
    return Inspection(
        input=graph.label,
        input_format=opened.format.value,
        bytes=opened.size,
        nodes=op_counts.total(),
        inputs=tuple(describe_input(graph.main, name) for name in likely_inputs(graph.main)),
        outputs=(opened.unfrozen and opened.unfrozen.outputs) or tuple(likely_outputs(graph.main)),
        ops=dict(op_counts.most_common()),
        bytes_by_part=_bytes_by_part(opened, weights),
        weights=tuple(map(_describe, sorted(weights, key=lambda w: -w.stored_bytes))),
        sizes={name: size(Selection(), codec) for name, codec in CODECS.items()},
        sizes_with_ops_all={n: size(Selection(everything=True), c) for n, c in CODECS.items()},
        opencv_missing_ops=tuple(importer.missing_ops(default.graph.main)),
        opencv_releases=support.releases,
        opencv_notes=tuple(promises.notes_on(support, is_onnx=False)),
    )


def load_tensor(
    model: StrPath, name: str, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Array:
    """The value of a Const, or of a node that only decodes one. 16-bit floats come as float32."""
    check_type("name", name, str)
    opened, name = _open(model, signature, outputs), plain_name(name)
    known = []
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


def _open(model: StrPath, signature: str | None, outputs: Sequence[str]) -> Original:
    options = VerifyOptions(signature=signature, outputs=outputs)
    opened = open_model(as_path(model, "model"), options)
    usage.check_inspecting(options, opened.format)
    return opened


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


def _bytes_by_part(opened: Original, weights: Sequence[Weight]) -> dict[str, int]:
    parts: Counter[str] = Counter()
    for weight in weights:
        part = f"{weight.ops[0]} kernels" if weight.role == "kernel" else _PARTS[weight.role]
        parts[part] += weight.stored_bytes
    for scope in opened.model.graph.scopes.values():
        for constant in scope.constants():
            if constant.dtype != "float32":
                parts[f"{constant.dtype} Consts"] += constant.stored_bytes
    parts["graph structure"] = opened.size - parts.total()
    return {part: size for part, size in parts.most_common() if size > 0}

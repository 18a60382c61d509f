"""The `inspect` job: what a model holds, and what shrinking it would give."""

from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from graphhalf.core.signature import Input
from graphhalf.core.weight import Role, Storage, Weight
from graphhalf.errors import InputError, did_you_mean
from graphhalf.graphdef.folding import ConstantEvaluator
from graphhalf.graphdef.model import FrozenTarget
from graphhalf.graphdef.opencv import importer
from graphhalf.graphdef.signature import describe_input, likely_inputs, likely_outputs, plain_name
from graphhalf.graphdef.storage.widening import widen_graph
from graphhalf.jobs.opening import Model, open_model
from graphhalf.options import VerifyOptions
from graphhalf.planning.selection import Selection, make_plan
from graphhalf.precision.floats import Array
from graphhalf.precision.guard import find_hazard
from graphhalf.support.files import StrPath

_NARROW: tuple[Storage, ...] = ("float16", "bfloat16", "uint8")
_PARTS: dict[Role, str] = {
    "computed_kernel": "inputs to computed kernels",
    "unused": "unused Consts",
    "other": "other float32 Consts",
}


@dataclass(frozen=True)
class WeightInfo:
    name: str
    shape: tuple[int, ...]
    bytes: int
    ops: tuple[str, ...]
    min: float
    max: float
    float16_risk: str | None
    """Why the range guard would keep it float32."""


@dataclass(frozen=True)
class Inspection:
    input: str
    input_format: str
    bytes: int
    nodes: int
    inputs: tuple[Input, ...]
    outputs: tuple[str, ...]
    ops: Mapping[str, int]
    bytes_by_part: Mapping[str, int]
    weights: tuple[WeightInfo, ...]
    """The float32 Consts, largest first."""
    sizes: Mapping[str, int]
    """The file's size for each `--dtype`."""
    sizes_with_ops_all: Mapping[str, int]
    opencv_missing_ops: tuple[str, ...]


def inspect(
    model: StrPath, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Inspection:
    """Describes a model. For a frozen graph this needs no TensorFlow."""
    opened = _open(model, signature, outputs)
    main, target = opened.main, FrozenTarget(opened.scopes)
    op_counts = Counter(node.op for s in opened.scopes.values() for node in s.nodes.values())
    widened = widen_graph(opened.graph)
    wide = (widened.graph if widened.widened else opened.graph).serialized().size

    def sizes(selection: Selection) -> dict[str, int]:
        plans = {dtype: make_plan(target.weights, selection, dtype) for dtype in _NARROW}
        return {"float32": wide} | {dtype: target.size_of(plan) for dtype, plan in plans.items()}

    return Inspection(
        input=opened.graph.label,
        input_format=opened.format.value,
        bytes=opened.size,
        nodes=op_counts.total(),
        inputs=tuple(describe_input(main, name) for name in likely_inputs(main)),
        outputs=opened.outputs or tuple(likely_outputs(main)),
        ops=dict(op_counts.most_common()),
        bytes_by_part=_bytes_by_part(opened, target.weights),
        weights=tuple(map(_describe, sorted(target.weights, key=lambda w: -w.stored_bytes))),
        sizes=sizes(Selection()),
        sizes_with_ops_all=sizes(Selection(everything=True)),
        opencv_missing_ops=tuple(importer.missing_ops(main)),
    )


def load_tensor(
    model: StrPath, name: str, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Array:
    """The value of a Const, or of a node that only decodes one. 16-bit floats come as float32."""
    opened, name = _open(model, signature, outputs), plain_name(name)
    known = []
    for scope in opened.scopes.values():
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


def _open(model: StrPath, signature: str | None, outputs: Sequence[str]) -> Model:
    options = VerifyOptions(signature=signature, outputs=outputs)
    opened = open_model(Path(model), options)
    if opened.format.is_frozen_graph:
        options.refuse(["outputs"], "is for freezing a checkpoint, and this graph is frozen")
    return opened


def _describe(weight: Weight) -> WeightInfo:
    extremes = weight.extremes
    hazard = find_hazard(weight.chunks, "float16", extremes)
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


def _bytes_by_part(model: Model, weights: Sequence[Weight]) -> dict[str, int]:
    parts: Counter[str] = Counter()
    for weight in weights:
        part = f"{weight.ops[0]} kernels" if weight.role == "kernel" else _PARTS[weight.role]
        parts[part] += weight.stored_bytes
    for scope in model.scopes.values():
        for constant in scope.constants():
            if constant.dtype != "float32":
                parts[f"{constant.dtype} Consts"] += constant.stored_bytes
    parts["graph structure"] = model.size - parts.total()
    return {part: size for part, size in parts.most_common() if size > 0}

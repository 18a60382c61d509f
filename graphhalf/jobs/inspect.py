"""The `inspect` job: what a model holds, and what shrinking it would give."""

from collections import Counter
from collections.abc import Sequence

from graphhalf.core.weight import Role, Weight
from graphhalf.jobs import opencv_notes
from graphhalf.planning.guard import hazard_of
from graphhalf.planning.selection import Selection, make_plan, plan_widening
from graphhalf.precision.codecs import BFLOAT16, FLOAT16, FLOAT32, PLAIN_CODECS, Codec
from graphhalf.precision.floats import Array
from graphhalf.request.building import inspect_request
from graphhalf.results import Inspection, WeightInfo
from graphhalf.sources.inputs import ModelInput
from graphhalf.sources.source import Source
from graphhalf.support.arguments import check_type
from graphhalf.support.files import StrPath

_PARTS: dict[Role, str] = {
    "computed_kernel": "inputs to computed kernels",
    "unused": "unused Consts",
    "other": "other float32 Consts",
}


def inspect(
    model: StrPath, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Inspection:
    """Describes a model. For a frozen graph this needs no TensorFlow."""
    source = _open(model, signature, outputs)
    outline, kind = source.outline(), source.format.own_kind
    weights, default = source.model.weights, outline.default
    codecs = [each for each in PLAIN_CODECS.values() if each is not BFLOAT16 or kind.holds_bfloat16]

    def size(selection: Selection, codec: Codec) -> int:
        if codec is FLOAT32:
            return source.model.size_with(plan_widening(source.model.narrow_weights, selection))
        return source.model.size_with(make_plan(weights, selection, codec))

    compatibility = default.build(make_plan(default.weights, Selection(), FLOAT16)).compatibility
    return Inspection(
        input=source.label,
        input_format=source.format.value,
        bytes=source.size,
        nodes=outline.ops.total(),
        inputs=outline.signature.inputs,
        outputs=outline.signature.outputs,
        ops=dict(outline.ops.most_common()),
        bytes_by_part=_bytes_by_part(source.size, weights, outline.other_constants),
        weights=tuple(map(_describe, sorted(weights, key=lambda w: -w.stored_bytes))),
        sizes={codec.name: size(Selection(), codec) for codec in codecs},
        sizes_with_ops_all={c.name: size(Selection(everything=True), c) for c in codecs},
        opencv_missing_ops=outline.missing_ops,
        opencv_releases=compatibility.releases,
        opencv_notes=tuple(opencv_notes.notes_on(compatibility, kind)),
    )


def load_tensor(
    model: StrPath, name: str, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Array:
    """The value of a Const, or of a node that only decodes one. 16-bit floats come as float32."""
    check_type("name", name, str)
    return _open(model, signature, outputs).tensor(name)


def _open(path: StrPath, signature: str | None, outputs: Sequence[str]) -> Source:
    model = ModelInput.at(path, "model")
    return model.open(inspect_request(model, signature, outputs))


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

"""The `inspect` job: what a model holds, and what shrinking it would give."""

from collections import Counter
from collections.abc import Sequence

from graphhalf.core.releases import release_states
from graphhalf.core.weight import Role, Weight
from graphhalf.jobs.feeding_notes import feeding_notes
from graphhalf.jobs.shrink import shrink
from graphhalf.options import ShrinkOptions
from graphhalf.planning.guard import hazard_of
from graphhalf.planning.selection import Selection, make_plan, plan_widening
from graphhalf.precision.codecs import BFLOAT16, FLOAT16, FLOAT32, PLAIN_CODECS, Codec
from graphhalf.precision.floats import Array
from graphhalf.report.wording import release_problems
from graphhalf.request.building import inspect_request
from graphhalf.results import CheckFailed, Inspection, Verification, WeightInfo
from graphhalf.sources.inputs import ModelInput
from graphhalf.sources.source import Source
from graphhalf.support.arguments import check_type
from graphhalf.support.files import StrPath
from graphhalf.support.progress import Progress, no_progress

_PARTS: dict[Role, str] = {
    "computed_kernel": "inputs to computed kernels",
    "unused": "unused Consts",
    "other": "other float32 Consts",
}


def inspect(
    model: StrPath,
    *,
    signature: str | None = None,
    outputs: Sequence[str] = (),
    opencv: Sequence[str] = (),
    opencv_python: StrPath | Sequence[StrPath] | None = None,
    progress: Progress = no_progress,
) -> Inspection:
    """Describes a model. For a frozen graph this needs no TensorFlow.

    With `opencv` or `opencv_python`, the model is also shrunk to float16 and run in those releases.
    """
    source = _open(model, signature, outputs)
    outline, kind = source.outline(), source.format.own_kind
    weights, default = source.model.weights, outline.default
    codecs = [each for each in PLAIN_CODECS.values() if each is not BFLOAT16 or kind.holds_bfloat16]

    def size(selection: Selection, codec: Codec) -> int:
        if codec is FLOAT32:
            return source.model.size_with(plan_widening(source.model.narrow_weights, selection))
        return source.model.size_with(make_plan(weights, selection, codec))

    check = None
    if opencv or opencv_python:
        settings = ShrinkOptions(
            signature=signature,
            outputs=outputs,
            opencv=opencv,
            opencv_python=opencv_python,
            dry_run=True,
        )
        check = _check_of_a_dry_run(model, settings, progress)
    known = default.build(make_plan(default.weights, Selection(), FLOAT16)).hints.compatibility
    states = check.opencv if check else release_states(kind.opencv_releases, known)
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
        opencv_releases=tuple(each.release for each in states if each.state == "right"),
        opencv_notes=(*release_problems(states), *feeding_notes(known.inputs)),
        opencv=states,
        verification=check,
    )


def _check_of_a_dry_run(
    model: StrPath, settings: ShrinkOptions, progress: Progress
) -> Verification | None:
    try:
        return shrink(model, None, settings, progress).verification
    except CheckFailed as failure:
        return failure.result.verification


def load_tensor(
    model: StrPath, name: str, *, signature: str | None = None, outputs: Sequence[str] = ()
) -> Array:
    """Returns the value of a Const, or of a node that decodes one. A 16-bit float is widened."""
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

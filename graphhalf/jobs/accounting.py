"""What a plan did to each weight, and what a wider selection would add."""

from collections.abc import Sequence

from graphhalf.core.plan import Choice, Plan
from graphhalf.core.weight import BYTES_PER_VALUE, Storage
from graphhalf.graphdef.storage.widening import Widening
from graphhalf.planning.selection import Selection, make_plan
from graphhalf.precision.guard import rounding_error
from graphhalf.results import Saving, WeightResult
from graphhalf.verification.comparison import relative_error


def describe_choice(choice: Choice, *, measure_rounding: bool) -> WeightResult:
    weight, is_narrow = choice.weight, choice.storage != "float32"
    return WeightResult(
        name=weight.name,
        shape=weight.shape,
        ops=weight.ops,
        storage=choice.storage,
        reason=choice.reason,
        detail=choice.detail,
        bytes_before=weight.stored_bytes,
        bytes_after=(
            weight.count * BYTES_PER_VALUE[choice.storage] if is_narrow else weight.stored_bytes
        ),
        min=weight.extremes.low,
        max=weight.extremes.high,
        rounding_error=_rounding_error(choice) if measure_rounding else None,
    )


def describe_widening(widening: Widening) -> list[WeightResult]:
    results = []
    for name, was in widening.widened.items():
        after = 4 * (was.stored_count if was.is_compact else was.count)
        detail = f"widened from {was.dtype}"
        results.append(
            WeightResult(name, was.shape, (), "float32", "widened", detail, was.stored_bytes, after)
        )
    storage_of: dict[str, Storage] = {"float16": "float16", "bfloat16": "bfloat16"}
    for name, was in widening.kept.items():
        storage, size = storage_of.get(was.dtype, "uint8"), was.stored_bytes
        results.append(
            WeightResult(name, was.shape, (), storage, "keep", "named by --keep", size, size)
        )
    return results


def further_savings(plan: Plan, selection: Selection, dtype: Storage) -> list[Saving]:
    left = [choice.weight for choice in plan if choice.reason == "not_selected"]
    gains = [c for c in make_plan(left, Selection(everything=True), dtype) if c.bytes_saved]
    kernels = [choice for choice in gains if choice.weight.role == "kernel"]
    savings = []
    if kernels:
        wider = selection.ops | {choice.weight.ops[0] for choice in kernels}
        savings.append(Saving(tuple(sorted(wider)), _total(kernels)))
    if len(gains) > len(kernels):
        savings.append(Saving(("all",), _total(gains)))
    return savings


def _total(choices: Sequence[Choice]) -> int:
    return sum(choice.bytes_saved for choice in choices)


def _rounding_error(choice: Choice) -> float:
    if choice.storage == "float32":
        return 0.0
    if choice.storage == "uint8":
        return relative_error([choice.weight.values()], [choice.decoded()])
    return rounding_error(choice.weight.chunks, choice.storage)

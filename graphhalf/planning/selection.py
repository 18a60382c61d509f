"""The rules that make a plan without running the model: --ops, --keep and the range guard."""

from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from itertools import accumulate

from graphhalf.core.plan import Choice, Plan
from graphhalf.core.weight import Weight
from graphhalf.errors import UsageError, did_you_mean
from graphhalf.planning.guard import hazard_of
from graphhalf.precision.codecs import FLOAT16, FLOAT32, Codec
from graphhalf.precision.guard import Hazard
from graphhalf.precision.layout import is_vector
from graphhalf.support.globs import matches
from graphhalf.support.progress import Progress, no_progress, tracked
from graphhalf.support.text import split_words

LARGE_VALUES = 256
"""The fewest values that `--ops all` selects, besides kernels.

Smaller Consts are biases or axes.
"""
FEWEST_8_BIT_VALUES = 1024
"""The fewest values to store in 8 bits. Smaller kernels add much error, and save few bytes."""
_SPARE_SHARE, _MOST_SPARED_VALUES = 0.03, 16384
_TOO_SMALL = "too small for 8 bits"


@dataclass(frozen=True)
class Selection:
    """The weights that `--ops` selects and `--keep` protects."""

    ops: frozenset[str] = frozenset()
    """The selected ops. If it is empty, the kernels of all weighted ops are selected."""
    everything: bool = False
    keep: Sequence[str] = ()
    warnings: Sequence[str] = ()

    def takes(self, weight: Weight) -> bool:
        """Returns whether `--ops` selects the weight."""
        if self.everything:
            return weight.role == "kernel" or weight.count >= LARGE_VALUES
        return not self.ops.isdisjoint(weight.ops) if self.ops else weight.role == "kernel"

    def keeps(self, weight: Weight) -> bool:
        """Returns whether `--keep` matches the weight's name or one of its aliases."""
        return any(matches(name, self.keep) for name in (weight.name, *weight.aliases))


def parse_selection(
    words: Iterable[str], keep: Sequence[str], known_ops: Collection[str]
) -> Selection:
    """Reads `--ops`, in any letter case and with commas or spaces."""
    names = split_words(words)
    everything = any(name.lower() == "all" for name in names)
    ops, warnings = set(), []
    for name in (name for name in names if name.lower() != "all"):
        if same := {op for op in known_ops if op.lower() == name.lower()}:
            ops |= same
        elif hint := did_you_mean(name, [*sorted(known_ops), "all"], cutoff=0.7):
            raise UsageError(f"--ops {name}: there is no such op.{hint}")
        else:
            ops.add(name)
            warnings.append(f"--ops {name}: the model has no such op. See `graphhalf inspect`.")
    if everything and ops:
        raise UsageError("--ops all takes every large weight. Give either all or a list of ops.")
    return Selection(frozenset(ops), everything, keep, warnings)


def make_plan(
    weights: Sequence[Weight],
    selection: Selection,
    codec: Codec,
    fixed_overhead: int = 0,
    progress: Progress = no_progress,
) -> Plan:
    """Chooses the storage of each weight, by the selection and the range guard.

    `fixed_overhead` is the bytes that the first 16-bit weight adds to the file, once.
    """
    plan = tuple(_choose(each, selection, codec) for each in tracked(weights, "Planning", progress))
    if codec.has_levels:
        plan = _spare_the_smallest(plan)
    # No choice saves less than nothing, so the first few usually settle it.
    if any(saved > fixed_overhead for saved in accumulate(each.bytes_saved for each in plan)):
        return plan
    return tuple(_would_grow(choice.weight) if choice.is_change else choice for choice in plan)


def plan_widening(weights: Sequence[Weight], selection: Selection) -> Plan:
    """Returns a plan that stores every weight as float32, except those that `--keep` matches."""
    kept = dict.fromkeys(w for w in weights if selection.keeps(w) and w.stored_as not in w.barred)
    return (
        *(
            Choice(weight, FLOAT32, "widened", f"widened from {weight.stored_as.name}")
            for weight in weights
            if weight not in kept
        ),
        *(Choice(weight, weight.stored_as, "keep", "named by --keep") for weight in kept),
    )


def try_storage(
    weight: Weight, codec: Codec, guard: Callable[[Weight, Codec], Hazard | None] = hazard_of
) -> Choice:
    """Returns the choice of `codec` for a weight, or of float32 with the reason against `codec`."""
    if codec in weight.barred:
        return Choice(weight, FLOAT32, "unsupported", weight.barred[codec])
    if codec is not FLOAT32 and weight.bytes_as(codec) >= weight.stored_bytes:
        return _would_grow(weight)
    if hazard := guard(weight, codec):
        return Choice(weight, FLOAT32, hazard.kind, hazard.detail)
    return Choice(weight, codec, "selected", "selected")


def suits_8_bits(weight: Weight) -> bool:
    """Returns whether a weight may go to 8 bits. Vectors and tables, such as anchors, may not."""
    if weight.role == "kernel":
        return len(weight.shape) > 1
    return weight.role != "other" and not is_vector(weight.shape)


def _choose(weight: Weight, selection: Selection, codec: Codec) -> Choice:
    if selection.keeps(weight):
        return Choice(weight, FLOAT32, "keep", "named by --keep")
    if not selection.takes(weight):
        return Choice(weight, FLOAT32, "not_selected", _why_not_selected(weight))
    if codec is FLOAT32:
        return Choice(weight, FLOAT32, "selected", "as --dtype asks")
    if not codec.has_levels or weight.rounding().fixed_grid:
        return try_storage(weight, codec)

    half = try_storage(weight, FLOAT16)
    if not suits_8_bits(weight):
        instead = Choice(weight, FLOAT16, "not_kernel", "only kernels go to 8 bits")
    elif weight.count < FEWEST_8_BIT_VALUES or weight.bytes_as(codec) >= weight.bytes_as(
        half.codec
    ):
        instead = Choice(weight, FLOAT16, "small", _TOO_SMALL)
    elif (choice := try_storage(weight, codec)).is_change:
        return choice
    else:
        instead = Choice(weight, FLOAT16, choice.reason, choice.detail)
    return instead if half.is_change else half


def _spare_the_smallest(plan: Plan) -> Plan:
    """Moves the smallest 8-bit kernels to float16, for a few percent more bytes.

    Each kernel adds about as much error as any other, whatever its size, so in a large model this
    removes much of the error.
    """
    kernels = [choice for choice in plan if choice.codec.has_levels]
    spare = _SPARE_SHARE * sum(choice.weight.bytes_as(choice.codec) for choice in kernels)
    spared = {}
    lossy = (choice for choice in kernels if not choice.weight.rounding().fixed_grid)
    for choice in sorted(lossy, key=lambda choice: choice.weight.count):
        weight = choice.weight
        spare -= weight.bytes_as(FLOAT16) - weight.bytes_as(choice.codec)
        if spare < 0 or weight.count > _MOST_SPARED_VALUES:
            break
        if try_storage(weight, FLOAT16).is_change:
            spared[choice] = Choice(weight, FLOAT16, "small", _TOO_SMALL)
    return tuple(spared.get(choice, choice) for choice in plan)


def _why_not_selected(weight: Weight) -> str:
    if weight.role == "unused":
        return "nothing reads it"
    if weight.role == "computed_kernel" and not is_vector(weight.shape):
        return "becomes a kernel through arithmetic, which amplifies rounding"
    return f"not selected; it feeds {weight.ops[0]}" if weight.ops else "is only passed on"


def _would_grow(weight: Weight) -> Choice:
    return Choice(weight, FLOAT32, "would_grow", "the file would not get smaller")

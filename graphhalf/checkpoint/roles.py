"""Telling a model's weights from optimizer state and from everything else."""

import re
from collections import Counter
from collections.abc import Container, Mapping
from typing import Literal

from graphhalf.checkpoint.index import Entry
from graphhalf.checkpoint.object_graph import VARIABLE_ATTRIBUTE, SavedValue

Role = Literal["weight", "optimizer", "other"]

_VARIABLE_SUFFIX = f"/.ATTRIBUTES/{VARIABLE_ATTRIBUTE}"
_FLOATS = ("float16", "bfloat16", "float32", "float64")

_OPTIMIZER = re.compile(
    r"""(Adadelta|Adafactor|Adagrad(DA)?|Adam(W|ax)?|AdamWeightDecay|AMSGrad|Ftrl|LAMB|LARS|LazyAdam
    |Lion|Momentum|Nadam|ProximalAdagrad|RMSProp|RMSprop|SGD)(Optimizer)?(_\d+)?""",
    re.VERBOSE,
)
_OPTIMIZER_SCOPE = re.compile(r"(optim|optimizer|OptimizeLoss)(_\d+)?")
_SLOT = re.compile(r"adam_[mv]|.+_slot_(m|v|vr|vc)")
_OPTIMIZER_SCALAR = re.compile(
    r"(beta_?[12]_power|learning_rate|lr|(current_)?loss_scale|(good|bad)_steps)(_\d+)?"
)
_COUNTER = re.compile(r"((global|local|train)_)?(step|epoch)s?(_\d+)?")
_AVERAGE = re.compile(r"ExponentialMovingAverage(_\d+)?")
_USUAL_WEIGHT = re.compile(
    r"(\w+_)?(kernel|weights?|bias(es|ed)?|gamma|beta|mean|variance|embeddings?|mask)(_\d+)?"
)


def short_name(name: str) -> str:
    """Returns a key without the suffix that all variables of an object-based checkpoint have."""
    return name.removesuffix(_VARIABLE_SUFFIX)


def role_in_object_graph(entry: Entry, saved: SavedValue) -> Role:
    """Returns the role of a tensor in an object-based checkpoint."""
    if saved.is_optimizer_state:
        return "optimizer"
    if not saved.is_variable or saved.is_metric:
        return "other"
    return _role_of_variable(entry)


def role_by_name(entry: Entry, entries: Mapping[str, Entry], slots: Container[str]) -> Role:
    """Returns the role of a tensor in a name-based checkpoint, given the keys of the slots."""
    leaf = entry.name.rpartition("/")[2]
    if _COUNTER.fullmatch(leaf) and not entry.shape:
        return "other"
    if _AVERAGE.fullmatch(leaf):
        return _role_of_variable(entry)
    if _is_named_as_state(entry.name) or entry.name in slots:
        return "optimizer"
    is_table = leaf.endswith("-values") and entry.name.removesuffix("values") + "keys" in entries
    return "other" if is_table else _role_of_variable(entry)


def find_shadows(entries: Mapping[str, Entry]) -> set[str]:
    """Returns the keys that could be the slots of an optimizer whose name is not known."""
    return {
        name
        for name, entry in entries.items()
        if not _is_named_as_state(name) and _looks_like_a_slot(entry, entries)
    }


def find_slots(entries: Mapping[str, Entry]) -> set[str]:
    """Returns the keys that are likely to be the slots of an optimizer whose name is not known.

    An optimizer gives most weights a slot of the same name, or names its slots after its class.
    """
    leaves = {name: re.sub(r".*/|_\d+$", "", name) for name in find_shadows(entries)}
    others = (
        x for name, x in entries.items() if name not in leaves and not _is_named_as_state(name)
    )
    weights = sum(1 for x in others if x.shape and x.dtype in _FLOATS and not _is_untrained(x))
    counts = Counter(leaves.values())
    return {
        name
        for name, leaf in leaves.items()
        if counts[leaf] >= max(2, weights / 2) or leaf[:1].isupper() or "optim" in leaf
    }


def _is_untrained(entry: Entry) -> bool:
    leaf = entry.name.rpartition("/")[2]
    return leaf.startswith("moving_") or bool(_AVERAGE.fullmatch(leaf))


def _is_named_as_state(name: str) -> bool:
    *scopes, leaf = name.split("/")
    return bool(
        _SLOT.fullmatch(leaf)
        or any(map(_OPTIMIZER.fullmatch, (*scopes, leaf)))
        or any(map(_OPTIMIZER_SCOPE.fullmatch, scopes))
    )


def _role_of_variable(entry: Entry) -> Role:
    leaf = short_name(entry.name).rpartition("/")[2]
    if not entry.shape and _OPTIMIZER_SCALAR.fullmatch(leaf):
        return "optimizer"
    if not entry.shape and _COUNTER.fullmatch(leaf):  # float16 counts exactly only to 2048
        return "other"
    return "weight" if entry.dtype in _FLOATS else "other"


def _looks_like_a_slot(entry: Entry, entries: Mapping[str, Entry]) -> bool:
    """Returns whether a tensor is named `[scope/]<variable>/<name>` and is of the same shape."""
    owner, _, leaf = entry.name.rpartition("/")
    if _USUAL_WEIGHT.fullmatch(leaf) or _AVERAGE.fullmatch(leaf):
        return False
    while owner:
        if owner in entries and entries[owner].shape == entry.shape:
            return True
        owner = owner.partition("/")[2]
    return False

"""A plan as versioned JSON, for people to review and for a build to repeat.

Rounding that was fitted to samples is stored too, so that a plan gives the same bytes without
the samples or a runtime.
"""

import hashlib
import json
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, get_args

import numpy as np

from graphhalf.core.plan import Choice, Plan
from graphhalf.core.weight import Weight
from graphhalf.errors import InputError, gist
from graphhalf.planning.guard import certain_hazard, likely_hazard
from graphhalf.planning.plan_rounding import field, rounding_entry, with_rounding
from graphhalf.planning.selection import try_storage
from graphhalf.precision.codecs import CODECS, FLOAT32, UINT8
from graphhalf.results import Reason
from graphhalf.support import limits
from graphhalf.support.files import decode_text, explain_read_errors

FORMAT, VERSION = "graphhalf plan", 4
_KEY_OF_SETTING = {"skip_repairs": "unspelled", "prefers_keras_3": "as_in_version_1"}


def fingerprint(weights: Sequence[Weight]) -> str:
    """Returns a hash of every weight's name, shape and values."""
    digest = hashlib.sha256()
    for weight in sorted(weights, key=lambda weight: weight.name):
        digest.update(json.dumps([weight.name, weight.shape]).encode())
        for chunk in weight.chunks():
            digest.update(np.ascontiguousarray(chunk, "<f4").data)
    return digest.hexdigest()


def render_plan(plan: Plan, options: Mapping[str, Any]) -> str:
    """One weight to a line, so that a review shows what changed."""
    entries = [
        {
            "name": choice.weight.name,
            "storage": choice.codec.name,
            "shape": choice.weight.shape,
            "reason": choice.reason,
            "detail": choice.detail,
        }
        for choice in plan
    ]
    rounding = [
        {"name": choice.weight.name, "storage": choice.codec.name, **entry}
        for choice in plan
        if (entry := rounding_entry(choice))
    ]
    options = {_KEY_OF_SETTING.get(name, name): value for name, value in options.items()}

    def lines(items: Sequence[object]) -> str:
        return "[" + ",".join(f"\n    {json.dumps(item)}" for item in items) + "\n  ]"

    return (
        f'{{\n  "format": "{FORMAT}",\n  "version": {VERSION},\n'
        f'  "options": {json.dumps(options)},\n'
        f'  "weights_sha256": "{fingerprint([choice.weight for choice in plan])}",\n'
        f'  "weights": {lines(entries)},\n  "rounding": {lines(rounding)}\n}}\n'
    )


@dataclass(frozen=True)
class StoredPlan:
    """A plan file of any version, migrated to what the current version holds."""

    label: str
    options: Mapping[str, Any]
    """The settings with which the model was prepared."""
    document: Mapping[str, Any]
    never_lists: str | None = None
    """The plan leaves out every weight whose name has this part."""

    def choices_for(self, weights: Sequence[Weight], is_rewritten: bool = False) -> Plan:
        """A plan may have been edited, so the range guard is applied again.

        Freezing, converting and slimming can keep constants that they dropped when the plan was
        saved. So if the model `is_rewritten`, weights that the plan lacks stay float32.
        """
        with _as_input_error(self.label):
            names = {field(entry, "name", str) for entry in field(self.document, "weights", list)}
            unlisted = [weight.name for weight in weights if weight.name not in names]
            is_excused = is_rewritten or all((self.never_lists or "\0") in x for x in unlisted)
            planned = [weight for weight in weights if weight.name in names or not is_excused]
            if fingerprint(planned) != field(self.document, "weights_sha256", str):
                raise InputError(
                    f"{self.label} was made for a different graph: the weights differ. Use the "
                    "model, output format and options that it was saved with, or make it again."
                )
            entries, rounding = (
                _by_name(self.document, x, planned) for x in ("weights", "rounding")
            )
            choices = {weight: _choice(weight, entries, rounding) for weight in planned}
        return tuple(
            choices.get(weight) or Choice(weight, FLOAT32, "not_selected", "not in the plan")
            for weight in weights
        )


def read_plan(path: Path) -> StoredPlan:
    """Reads a plan file of any version."""
    with explain_read_errors(path):
        if path.stat().st_size > limits.PLAN_FILE_BYTES:
            raise InputError(f"{path} is too large to be a plan. Name one from --save-plan.")
        return parse_plan(str(path), path.read_bytes())


def parse_plan(label: str, data: bytes) -> StoredPlan:
    """Checks the version, and migrates an older one. No other code knows of versions."""
    with _as_input_error(label):
        document = json.loads(decode_text(data, errors="replace"))
        if not isinstance(document, dict) or document.get("format") != FORMAT:
            raise ValueError("it does not say that it is one")
        if not 1 <= (version := field(document, "version", int)) <= VERSION:
            raise InputError(
                f"{label} is a plan of version {version}, and this graphhalf reads up to version "
                f"{VERSION}. Upgrade graphhalf, or make the plan again."
            )
        if version == 1:
            options = {"skip_repairs": True, "prefers_keras_3": True}
            return StoredPlan(label, options, document, never_lists="/channel_scales")
        settings = {key: setting for setting, key in _KEY_OF_SETTING.items()}
        recorded = field(document, "options", dict)
        if version < 4:
            recorded = {**recorded, "skip_newer_repairs": True}
        return StoredPlan(label, {settings.get(x, x): recorded[x] for x in recorded}, document)


def guard_warnings(plan: Plan) -> Iterator[str]:
    """Names each weight that a replayed plan narrows, although the range guard would not."""
    for choice in (choice for choice in plan if choice.is_change):
        if hazard := likely_hazard(choice.weight, choice.codec):
            yield (
                f"The plan stores {choice.weight.name} as {choice.codec.name}, but "
                f"{hazard.detail}. Make the plan again, to keep it wider."
            )


@contextmanager
def _as_input_error(label: str) -> Iterator[None]:
    try:
        yield
    except (ValueError, RecursionError, zlib.error) as error:
        raise InputError(
            f"{label} is not a valid plan: {gist(error, 200)}. Mend it, or make it again with "
            "--save-plan."
        ) from error


def _by_name(document: Any, key: str, weights: Sequence[Weight]) -> dict[str, Any]:
    known, entries = {weight.name for weight in weights}, {}
    for entry in field(document, key, list):
        name = field(entry, "name", str)
        if name not in known or name in entries:
            raise ValueError(f"{name} is listed twice, or is no weight of this graph")
        entries[name] = entry
    return entries


def _choice(weight: Weight, entries: dict[str, Any], rounding: dict[str, Any]) -> Choice:
    if weight.name not in entries:
        raise ValueError(f"it has no entry for {weight.name}")
    storage, reason, detail = (
        field(entries[weight.name], key, str) for key in ("storage", "reason", "detail")
    )
    if storage not in CODECS or reason not in get_args(Reason):
        raise ValueError(f"{weight.name} has an unknown storage or reason: {storage}, {reason}")
    if weight.is_input_default:  # the model rounds its values as planned, and keeps their type
        weight = replace(weight, barred={})
    choice = try_storage(weight, codec := CODECS[storage], certain_hazard)
    if choice.codec is not codec:
        return choice
    choice = replace(choice, reason=reason, detail=detail)
    fitted = rounding.get(weight.name)
    # Before version 3 it names no storage. One that differs was edited, and is rounded afresh.
    is_fitted = fitted is not None and fitted.get("storage", UINT8.name) == storage
    return with_rounding(choice, fitted) if is_fitted and codec.has_levels else choice

"""The options that decide a result's bytes, as a plan records them and a replay takes them up."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from graphhalf.errors import InputError, UsageError
from graphhalf.jobs.formats import Format
from graphhalf.options import ShrinkOptions
from graphhalf.support.files import explain_read_errors

_RECORDED = (
    *("signature", "inputs", "outputs", "input_shapes"),
    *("set_inputs", "prune", "standalone", "slim"),
)


@dataclass(frozen=True)
class Recipe:
    """All that decides the bytes, besides the model and each weight's storage."""

    options: ShrinkOptions
    keep: tuple[str, ...] = ()
    respell: bool = True
    """Whether layers are spelled for OpenCV."""
    is_of_version_1: bool = False
    """Such a plan fits the model only as the first release opened it."""
    slim_for_levels: bool = False
    """Whether slimming has to leave a place for the scales of 8-bit kernels."""

    def recorded(self) -> dict[str, Any]:
        from graphhalf.report.data import as_data

        values = {name: getattr(self.options, name) for name in _RECORDED}
        values |= {"keep": self.keep, "config_sha256": _digest_of_config(self.options)}
        values |= {"unspelled": not self.respell, "as_in_version_1": self.is_of_version_1}
        values |= {"slim_for_levels": self.slim_for_levels}
        return {name: as_data(value) for name, value in values.items() if value}


def recipe_for(options: ShrinkOptions, target: Format) -> Recipe:
    """With a plan, an option that is not given is the plan's."""
    if not options.plan:
        respell = options.dtype != "bfloat16"
        has_levels = bool(options.budget_flag) or options.dtype == "uint8"
        return Recipe(options, (*options.keep,), respell, False, options.slim and has_levels)
    from graphhalf.planning.planfile import read_options

    if (recorded := read_options(Path(options.plan))) is None:
        return Recipe(options, respell=False, is_of_version_1=True)
    if recorded.get("config_sha256") not in (None, _digest_of_config(options)):
        raise UsageError(f"{options.plan} was made with another --config. Give that one again.")
    missing = (name for name in _RECORDED if name in recorded and not getattr(options, name))
    taken = {
        name: recorded[name] for name in missing if (name, target) != ("standalone", Format.ONNX)
    }
    try:
        keep = ShrinkOptions(keep=recorded.get("keep", ())).keep
        respell, is_old = not recorded.get("unspelled"), bool(recorded.get("as_in_version_1"))
        for_levels = bool(recorded.get("slim_for_levels"))
        return Recipe(replace(options, **taken), tuple(keep), respell, is_old, for_levels)
    except UsageError as error:
        raise InputError(f"{options.plan} is not a valid plan: {error}") from error


def _digest_of_config(options: ShrinkOptions) -> str | None:
    if not options.config:
        return None
    import hashlib  # which loads OpenSSL

    with explain_read_errors(path := Path(options.config)):
        return hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest()

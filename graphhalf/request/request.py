"""What a job is asked to do, once its options are checked and a plan file is taken into account."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.preparation import Preparation
from graphhalf.precision.codecs import Codec

if TYPE_CHECKING:  # the plain run needs neither
    from graphhalf.planning.planfile import StoredPlan
    from graphhalf.verification.setting_up import CheckSettings


class ErrorBudget(NamedTuple):
    """Asks for the smallest model that passes the check."""

    min_bits: int


class SizeBudget(NamedTuple):
    """Asks for the most faithful model that fits a size."""

    size: int | str | None
    """In bytes, or as the user wrote it. None asks for the smallest size that meets the limits."""
    zipped: bool
    min_bits: int
    ways_to_go_lower: Sequence[str]
    """Other flags to suggest if the size is out of reach."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """A request to shrink one model."""

    preparation: Preparation
    codec: Codec
    """The storage of the selected weights, unless a budget or a stored plan chooses it."""
    ops: Sequence[str]
    keep: Sequence[str]
    budget: ErrorBudget | SizeBudget | None
    stored_plan: "StoredPlan | None"
    check: "CheckSettings | None"
    """How the result is checked before it is written. None if it is not."""
    not_checked: str | None
    """Why there is no check."""

    output: Path | None
    target: FileKind
    dry_run: bool
    files_read: Mapping[Path, str]
    """The files that the job reads, each with the flag that names it."""
    save_plan: Path | None
    plan_options: Mapping[str, Any]
    """What a saved plan records of the preparation."""
    report: Path | None
    command: str
    """The command line that the report shows."""

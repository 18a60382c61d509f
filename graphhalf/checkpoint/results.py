"""What a conversion did. The field names are the keys of `--json`."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from graphhalf.checkpoint.roles import Role
from graphhalf.version import __version__

CheckpointDtype = Literal["float16", "bfloat16", "float32", "int8"]
Reason = Literal[
    "selected",
    "already",
    "not_weight",
    "not_kernel",
    "not_selected",
    "keep",
    "dropped",
    "overflow",
    "underflow",
    "non_finite",
    "unsupported",
    "inexact",
]


@dataclass(frozen=True)
class ConvertedVariable:
    """What the conversion did with one variable, and why."""

    name: str
    label: str | None
    shape: tuple[int, ...]
    role: Role
    source_dtype: str
    storage: str | None
    """Its type in the output. None if it was left out."""
    reason: Reason
    detail: str
    """The reason in words."""
    bytes_before: int
    bytes_after: int
    """Both counts include the scales of an int8 kernel."""


@dataclass(frozen=True)
class CheckpointResult:
    """The result of converting a checkpoint."""

    input: Path
    output: Path | None
    """Both are prefixes, which TensorFlow restores from. A dry run may have no output."""
    dtype: CheckpointDtype
    dry_run: bool
    bytes_before: int
    bytes_after: int
    """Both counts are of the tensors, without the index."""
    variables: tuple[ConvertedVariable, ...]
    warnings: tuple[str, ...]
    version: str = __version__
    """The version of graphhalf."""

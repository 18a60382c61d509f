"""What the jobs need from an opened model, whatever its format."""

from abc import ABC, abstractmethod
from collections import Counter
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

from graphhalf.core.file_kinds import FileKind
from graphhalf.core.model import Model, Reference
from graphhalf.core.preparation import Preparation
from graphhalf.core.signature import Signature
from graphhalf.precision.floats import Array
from graphhalf.results import RepairResult
from graphhalf.sources.detect import Format
from graphhalf.support.progress import Progress


class Prepared(NamedTuple):
    """A model whose weights are ready to be planned."""

    model: Model
    is_rewritten: bool
    """True if it was frozen, converted, repaired or slimmed."""
    notes: tuple[str, ...] = ()
    repairs: tuple[RepairResult, ...] = ()


class Outline(NamedTuple):
    """What `inspect` shows of a model, besides its weights."""

    ops: Counter[str]
    signature: Signature
    other_constants: list[tuple[str, int]]
    """The type and the size in bytes of each constant that is not float32."""
    default: Model
    """The model as the main command would prepare it."""
    missing_ops: tuple[str, ...] = ()
    """The ops that OpenCV's importer does not know."""


@dataclass(frozen=True, kw_only=True)
class Source(ABC):
    """An original model that has been read, and frozen if it had variables."""

    label: str
    format: Format
    model: Model
    size: int
    """In bytes. For a model that had to be frozen, it is the size of the frozen graph."""
    preparation: Preparation
    warnings: tuple[str, ...] = ()
    data_files: Collection[Path] = ()
    """Files of weights that only the model itself names."""

    @abstractmethod
    def prepare(
        self, target: FileKind, progress: Progress, *, may_edit_in_place: bool = False
    ) -> Prepared:
        """Prunes, converts, repairs and slims the model, as its preparation asks.

        Editing in place spares a copy, and spoils the original for a check.
        """

    @abstractmethod
    def reference(self, known: Signature | None) -> Reference:
        """Returns the original for a check. `known` is the shrunk model's signature, if any."""

    @abstractmethod
    def outline(self) -> Outline:
        """The model's ops, inputs and outputs."""

    @abstractmethod
    def tensor(self, name: str) -> Array:
        """The values of a constant. A weight that is shrunk comes as float32."""

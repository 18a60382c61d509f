"""A model's ops in a structure that is the same for every format, for the range guard."""

from collections.abc import Callable, Hashable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from enum import Enum, auto
from functools import cached_property

import numpy as np

from graphhalf.precision.floats import Array
from graphhalf.precision.guard import Chunks


class Kind(Enum):
    """What an op does to the values that it reads."""

    INPUT = auto()
    STORED = auto()
    """A float32 constant in the file."""
    LINEAR = auto()
    """Moves, copies or sums values, as a reshape, a branch, a mean or a Fourier transform does."""
    ADD = auto()
    SUBTRACT = auto()
    MULTIPLY = auto()
    DIVIDE = auto()
    BATCH_NORM = auto()
    """Its operands are the data, the scale, the offset, the mean and the variance."""
    LAYER = auto()
    """A convolution or a matrix product."""
    RECURRENT_LAYER = auto()
    LOOKUP = auto()
    RECTIFIER = auto()
    """Is not linear, but keeps small values small, as ReLU, a square or a maximum does."""
    BOUNDED = auto()
    """Gives values of about one, whatever it reads, as a sigmoid or a normalization does."""
    LOGARITHM = auto()
    PERIODIC = auto()
    OTHER = auto()


@dataclass(eq=False, slots=True)
class Operation:
    """One op, linked to the ops that it reads and to those that read it."""

    kind: Kind
    name: str
    evaluate: Callable[[], Array | None] = lambda: None
    """Computes its value, if that does not depend on the model's inputs."""
    chunks: Chunks | None = None
    """The values of a stored constant."""
    offset: float = 0.0
    """The constant that it adds to its operand: a batch norm's epsilon, or 1 for log1p."""
    is_grouped: bool = False
    """True for a convolution whose output channels read different input channels."""
    is_constant: bool = False
    operands: list["Operation"] = field(default_factory=list)
    readers: list["Operation"] = field(default_factory=list)

    def read(self, operands: Iterable["Operation"]) -> None:
        """Appends operands, and registers this operation as a reader of each."""
        for operand in operands:
            self.operands.append(operand)
            operand.readers.append(self)

    def constant_operands(self) -> Iterator[Array]:
        """Yields the values of the operands that can be computed without running the model."""
        for operand in self.operands:
            values = operand.evaluate() if operand.is_constant else None
            if values is not None and values.size and values.dtype.kind in "fiu":
                yield values.astype(np.float64)


class Dataflow:
    """The operations of a model. They are linked on first use, which most runs never need."""

    def __init__(
        self, kinds: Iterable[Kind], link: Callable[[], Mapping[Hashable, Operation]]
    ) -> None:
        self.kinds, self._link = frozenset(kinds), link

    @cached_property
    def operations(self) -> Mapping[Hashable, Operation]:
        """The linked operations, by a key that the model's format chooses."""
        operations = self._link()
        _mark_constants(operations.values())
        return operations


def kinds_by_op(op_names: Mapping[Kind, str]) -> dict[str, Kind]:
    """Returns the kind of each op, from a table that lists the ops of each kind."""
    return {op: kind for kind, names in op_names.items() for op in names.split()}


def _mark_constants(operations: Iterable[Operation]) -> None:
    constants = [each for each in operations if not each.operands and each.kind != Kind.INPUT]
    unknown_operands: dict[Operation, int] = {}
    for constant in constants:  # grows as it goes
        constant.is_constant = True
        for reader in constant.readers:
            unknown_operands[reader] = unknown_operands.get(reader, len(reader.operands)) - 1
            if not unknown_operands[reader]:
                constants.append(reader)

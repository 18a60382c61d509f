"""Sequences that keep their items out of memory, so that many samples need no more than a few."""

import pickle
import tempfile
import weakref
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from typing import TypeVar, overload

from graphhalf.support.files import explain_scratch_errors

_Item = TypeVar("_Item")
_Result = TypeVar("_Result")
_BYTES_IN_MEMORY = 2**24


class Lazy(Sequence[_Item]):
    """A sequence that makes each item when it is asked for."""

    def __init__(self, makers: Iterable[Callable[[], _Item]]) -> None:
        self._makers = list(makers)

    def __len__(self) -> int:
        return len(self._makers)

    @overload
    def __getitem__(self, index: int) -> _Item: ...
    @overload
    def __getitem__(self, index: slice) -> "Lazy[_Item]": ...
    def __getitem__(self, index: int | slice) -> "_Item | Lazy[_Item]":
        return Lazy(self._makers[index]) if isinstance(index, slice) else self._makers[index]()


class Spool:
    """Holds values in a temporary file, once they are too many for memory."""

    def __init__(self) -> None:
        self._file = tempfile.SpooledTemporaryFile(_BYTES_IN_MEMORY)  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def keep(self, value: _Item) -> Callable[[], _Item]:
        """Stores a value, and returns a function that reads it back."""
        with explain_scratch_errors():
            start = self._file.seek(0, 2)
            pickle.dump(value, self._file)
            self._file.flush()

        def read() -> _Item:
            self._file.seek(start)
            kept: _Item = pickle.load(self._file)
            return kept

        return read


def spooled(items: Iterable[_Item]) -> Lazy[_Item]:
    """Reads the items once into a Spool, and returns a sequence that reads them back."""
    return Lazy(map(Spool().keep, items))


def mapped(function: Callable[..., _Result], *sequences: Sequence[object]) -> Lazy[_Result]:
    """Returns a sequence that works like `map`, calling `function` whenever an item is read."""

    def make(index: int) -> _Result:
        return function(*(each[index] for each in sequences))

    return Lazy(partial(make, index) for index in range(len(sequences[0])))

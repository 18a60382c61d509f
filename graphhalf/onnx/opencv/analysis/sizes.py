"""Sizes that are fixed or open, and exact arithmetic on them."""

from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class OpenSize:
    """A positive factor times one or more sizes that are known only at run time."""

    factor: int
    symbols: tuple[int, ...]


Size = int | OpenSize
Shape = tuple[Size, ...]
Entry = Size | None
"""One number in a tensor that is computed from shapes. It is None if nothing is known of it."""


def product(entries: Iterable[Entry]) -> Entry:
    """Returns the product, or None if it cannot be written as a size."""
    factor, symbols = 1, list[int]()
    for entry in entries:
        if entry is None:
            return None
        factor *= _factor(entry)
        symbols += _symbols(entry)
    return _size(factor, symbols)


def quotient(dividend: Entry, divisor: Entry) -> Entry:
    """Returns the quotient, or None unless it is a whole number for every open size."""
    if dividend is None or divisor is None or divisor == 0:
        return None
    above, below = Counter(_symbols(dividend)), Counter(_symbols(divisor))
    if _factor(dividend) % _factor(divisor) or below - above:
        return None
    return _size(_factor(dividend) // _factor(divisor), [*(above - below).elements()])


def is_fixed(shape: Iterable[Entry]) -> bool:
    """Returns True if every size is a number."""
    return all(isinstance(size, int) for size in shape)


def _factor(size: Size) -> int:
    return size if isinstance(size, int) else size.factor


def _symbols(size: Size) -> tuple[int, ...]:
    return () if isinstance(size, int) else size.symbols


def _size(factor: int, symbols: list[int]) -> Entry:
    if not symbols or factor == 0:
        return factor
    return OpenSize(factor, tuple(sorted(symbols))) if factor > 0 else None

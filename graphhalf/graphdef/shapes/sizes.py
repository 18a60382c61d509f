"""Sizes that are known only when a graph runs, such as the batch, and arithmetic on them."""

import hashlib
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass


@dataclass(frozen=True)
class Open:
    """A variable size: `times` the product of some unknown sizes.

    Two that compare equal are sure to be equal at run time.
    """

    symbols: tuple[str, ...]
    times: int = 1

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Open):
            return Open(tuple(sorted(self.symbols + other.symbols)), self.times * other.times)
        return Open(self.symbols, self.times * int(other)) if other else 0

    def __add__(self, other: "Size") -> "Size":
        return derived("+", self, other) if other else self

    def __floordiv__(self, other: "Size") -> "Size":
        symbols, times = (other.symbols, other.times) if isinstance(other, Open) else ((), other)
        if self.times % times or Counter(symbols) - Counter(self.symbols):
            return derived("/", self, other)
        left = tuple((Counter(self.symbols) - Counter(symbols)).elements())
        return Open(left, self.times // times) if left else self.times // times

    def __rfloordiv__(self, other: int) -> "Size":
        return derived("/", other, self)

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __rmul__, __radd__ = __mul__, __add__


Size = int | Open
Shape = tuple[Size, ...]
TO_THE_END = 2**31 - 1
"""The end of a slice that no axis reaches."""
_BATCH_PREFIX = "batch of "
_BROADCAST_WITH = " broadcast with "


def derived(operation: str, *operands: object) -> Open:
    """Returns an unknown size that equals only the result of the same operation and operands."""
    # Python's own hash will not do: it is the same for -1 and -2.
    text = " ".join(map(str, (operation, *operands)))
    return Open((hashlib.sha256(text.encode()).hexdigest(),))


def batch_of(input_name: str) -> Open:
    """Returns the open batch size of one input. Another input may be fed another batch size."""
    return Open((_BATCH_PREFIX + input_name,))


def is_batch(size: object) -> bool:
    """Returns whether a size is 1 whenever each input is fed a batch of one."""
    if not isinstance(size, Open):
        return size == 1
    return all(name.startswith(_BATCH_PREFIX) for name in _broadcast_symbols(size))


def broadcast(sizes: Iterable[Size]) -> Size:
    """Returns the size that these give when broadcast together. Any open one may turn out 1."""
    open_sizes = set()
    for size in sizes:
        if isinstance(size, Open):
            open_sizes.add(size)
        elif size != 1:
            return size
    if len(open_sizes) < 2:
        return open_sizes.pop() if open_sizes else 1
    symbols = {name for size in open_sizes for name in _broadcast_symbols(size)}
    return Open((_BROADCAST_WITH.join(sorted(symbols)),))


def _broadcast_symbols(size: Open) -> list[str]:
    """Returns a symbol for each size that was broadcast to give this one."""
    if size.times == 1 and len(size.symbols) == 1:
        return size.symbols[0].split(_BROADCAST_WITH)
    return [*derived("product", size).symbols]


def is_fixed(*sizes: Size) -> bool:
    """Returns whether all the sizes are known before the graph runs."""
    return not any(isinstance(size, Open) for size in sizes)


def reshape_target(shape: Shape) -> list[int] | None:
    """Returns the Reshape target for this shape, or None if more than one size is variable."""
    target = [size if isinstance(size, int) else -1 for size in shape]
    return target if target.count(-1) <= 1 else None


def whole_factors(before: Shape, after: Shape) -> list[int] | None:
    """Returns the factor by which each size grows, or None unless all are whole numbers."""
    factors = []
    for old, new in zip(before, after, strict=True):
        factor = new // old if old else 0
        if isinstance(factor, Open) or factor < 1 or old * factor != new:
            return None
        factors.append(factor)
    return factors

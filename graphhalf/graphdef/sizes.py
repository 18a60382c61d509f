"""Sizes that are known only when a graph runs, such as the batch, and arithmetic on them."""

from collections import Counter
from dataclasses import dataclass


@dataclass(frozen=True)
class Open:
    """`times` the product of some unknown sizes. Equal ones are sure to be equal at run time."""

    symbols: tuple[str, ...]
    times: int = 1

    def __mul__(self, other: "Size") -> "Size":
        if isinstance(other, Open):
            return Open(tuple(sorted(self.symbols + other.symbols)), self.times * other.times)
        return Open(self.symbols, self.times * int(other)) if other else 0

    def __add__(self, other: "Size") -> "Size":
        return self._derived("+", other) if other else self

    def __floordiv__(self, other: "Size") -> "Size":
        symbols, times = (other.symbols, other.times) if isinstance(other, Open) else ((), other)
        if self.times % times or Counter(symbols) - Counter(self.symbols):
            return self._derived("/", other)
        left = tuple((Counter(self.symbols) - Counter(symbols)).elements())
        return Open(left, self.times // times) if left else self.times // times

    def __rfloordiv__(self, other: int) -> "Size":
        return self._derived("under", other)

    def __sub__(self, other: "Size") -> "Size":
        return self + other * -1

    def __rsub__(self, other: int) -> "Size":
        return self * -1 + other

    __rmul__, __radd__ = __mul__, __add__

    def _derived(self, operation: str, other: "Size") -> "Open":
        return Open((str(hash((self, operation, other))),))


Size = int | Open
Shape = tuple[Size, ...]
BATCH = Open(("batch",))


def is_fixed(*sizes: Size) -> bool:
    return not any(isinstance(size, Open) for size in sizes)


def reshape_target(shape: Shape) -> list[int] | None:
    """The constant that gives this shape, if no more than one size is open."""
    target = [size if isinstance(size, int) else -1 for size in shape]
    return target if target.count(-1) <= 1 else None

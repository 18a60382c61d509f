"""Small pieces of text that several layers make or read."""

import math
from collections.abc import Container, Iterable, Iterator, Sequence
from itertools import chain, count, product
from string import ascii_letters

SHORT_NAME_BYTES = 2
"""The usual length of one of `short_names`."""


def byte_size(count: int) -> str:
    """Returns a number of bytes as text, such as `1.25 MB`."""
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if abs(count) >= scale * 0.9995:
            return f"{count / scale:.3g} {unit}" if count < 1e12 else f"{count / scale:,.0f} {unit}"
    return f"{count} B"


def counted(count: int, noun: str) -> str:
    """Returns a count with its noun, such as `1 weight` or `2 weights`."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def listed(names: Sequence[str], most: int = 4) -> str:
    """Returns the first `most` names with commas, and how many more there are."""
    rest = f" and {len(names) - most:,} more" if len(names) > most else ""
    return ", ".join(names[:most]) + rest


def joined(words: Sequence[str]) -> str:
    """Returns the words as in `a, b and c`."""
    return " and ".join(filter(None, [", ".join(words[:-1]), words[-1]]))


def split_words(words: Iterable[str]) -> list[str]:
    """Splits the words that a user typed at their commas and spaces."""
    return [part for word in words for part in word.replace(",", " ").split()]


def unused_name(wanted: str, taken: Container[str]) -> str:
    """Returns `wanted`, or the first of `wanted_1`, `wanted_2` and so on that is not taken."""
    name, number = wanted, 0
    while name in taken:
        number += 1
        name = f"{wanted}_{number}"
    return name


def claim_name(wanted: str, taken: set[str]) -> str:
    """Returns a name as `unused_name` does, and adds it to `taken`."""
    taken.add(name := unused_name(wanted, taken))
    return name


def short_names(taken: Container[str]) -> Iterator[str]:
    """Yields the free names of letters, from the shortest up. They are valid in every format."""
    letters = (product(ascii_letters, repeat=length) for length in count(1))
    return (name for name in map("".join, chain.from_iterable(letters)) if name not in taken)


def shape_text(shape: Sequence[int | None] | None) -> str:
    """Returns a shape as text, such as `?x224x224x3`."""
    if shape is None:
        return "unknown"
    return "x".join("?" if size is None else str(size) for size in shape) or "scalar"


def printable(text: str) -> str:
    """Escapes control characters, so that a name from a model cannot steer a terminal."""
    if text.isprintable():
        return text
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def percent(share: float | None) -> str:
    """Returns a share as a percentage, in which a small one keeps two significant digits."""
    if share is None or not math.isfinite(share):
        return "-"
    if 0 < share < 1e-6:
        return "<0.0001%"
    return f"{share:.0%}" if share >= 0.0995 else f"{100 * share:.2g}%"


def fraction(value: float) -> str:
    """Returns a number as `1/255` if that is exact, and otherwise as a decimal."""
    is_one_over = 1e-9 < value < 1 and value == 1 / round(1 / value)
    return f"1/{round(1 / value)}" if is_one_over else repr(float(value))


def figure(value: float | None) -> str:
    """Returns a number with three significant digits, or a dash for None."""
    return "-" if value is None else f"{value:.3g}"

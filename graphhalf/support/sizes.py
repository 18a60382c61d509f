"""A size as a user types it."""

import re

from graphhalf.errors import UsageError

_UNITS = {
    **{"": 1, "b": 1},
    **{prefix + end: 1000**n for n, prefix in enumerate("kmg", 1) for end in ("", "b")},
    **{prefix + "ib": 1024**n for n, prefix in enumerate("kmg", 1)},
}


def size_in_bytes(size: int | str, whole: int) -> int:
    """Returns a size such as `5MB` or `12.5%` in bytes. A percentage refers to `whole`."""
    from fractions import Fraction  # slow to import, and seldom needed

    match = re.fullmatch(
        r"(\d{1,15}(?:\.\d{0,15})?|\.\d{1,15}) *(%|[a-z]*)", str(size).strip().lower()
    )
    if match and (number := Fraction(match[1])):
        if match[2] == "%":
            return int(number * whole / 100)
        if (unit := _UNITS.get(match[2])) and (unit > 1 or number.denominator == 1):
            return int(number * unit)
    raise UsageError(f"--max-size {size}: write it as 5MB, 4MiB, 12.5%, whole bytes or auto.")

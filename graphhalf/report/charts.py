"""The report's charts, as inline SVG. Their size does not depend on the number of weights."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from graphhalf.precision.guard import FLOAT16_MAX, FLOAT16_MIN_NORMAL, FLOAT16_MIN_SUBNORMAL
from graphhalf.report.markup import Markup, tag
from graphhalf.results import Budget, WeightResult
from graphhalf.support.text import byte_size, percent

_WIDTH, _HEIGHT = 920, 270
_LEFT, _RIGHT, _TOP, _BOTTOM = 64.0, 900.0, 24.0, 226.0


@dataclass(frozen=True)
class _Axis:
    low: float
    high: float
    start: float
    end: float
    is_log: bool = True

    def __call__(self, value: float) -> float:
        """Values beyond the ends are drawn at the ends."""
        scale: Callable[[float], float] = math.log if self.is_log else float
        value = min(max(value, self.low), self.high)
        share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return self.start + share * (self.end - self.start)


def range_chart(weights: Sequence[WeightResult]) -> Markup:
    """A dot for each weight: its largest magnitude against its size."""
    top = max(3, math.ceil(math.log10(max(weight.bytes_before for weight in weights) + 1)))
    x, y = _Axis(1e-10, 1e8, _LEFT, _RIGHT), _Axis(1, 10**top, _BOTTOM, _TOP)
    zones = [
        (x.low, FLOAT16_MIN_SUBNORMAL / 2, "lost", "rounds to zero"),
        (FLOAT16_MIN_SUBNORMAL / 2, FLOAT16_MIN_NORMAL, "coarse", "fewer digits"),
        (FLOAT16_MIN_NORMAL, FLOAT16_MAX, "safe", "full float16 precision"),
        (FLOAT16_MAX, x.high, "lost", "overflows"),
    ]
    parts = []
    for low, high, kind, label in zones:
        width, height = x(high) - x(low), _BOTTOM - _TOP
        parts.append(tag("rect", x=x(low), y=_TOP, width=width, height=height, class_=kind))
        parts.append(_label(label, x(low) + width / 2, _TOP - 8))
    parts += _frame(
        [(x(10.0**power), f"1e{power}") for power in range(-10, 9, 2)],
        [(y(10**power), byte_size(10**power)) for power in range(top + 1)],
        "largest magnitude in the weight",
    )
    for weight in weights:
        peak = max(abs(weight.min or 0), abs(weight.max or 0))
        peak = peak if math.isfinite(peak) else x.high
        title = tag("title", f"{weight.name}: {weight.storage}, up to {peak:.3g}")
        place = {"cx": x(peak), "cy": y(weight.bytes_before), "r": 4 if len(weights) < 300 else 3}
        parts.append(tag("circle", title, class_=f"dot {weight.storage}", **place))
    return _svg(parts, "Each weight's range against the limits of float16")


def budget_chart(budget: Budget, bytes_before: int) -> Markup:
    points = sorted({*budget.curve, budget.chosen}, key=lambda point: point.error)
    lowest = math.floor(math.log10(budget.max_error / 30))
    highest = math.ceil(math.log10(max(budget.max_error * 2, points[-1].error)))
    x = _Axis(10.0**lowest, 10.0**highest, _LEFT, _RIGHT)
    y = _Axis(0, max(bytes_before, *(point.bytes for point in points)), _BOTTOM, _TOP, is_log=False)
    parts = _frame(
        [(x(10.0**power), percent(10.0**power)) for power in range(lowest, highest + 1)],
        [(y(bytes_before * n / 4), byte_size(bytes_before * n // 4)) for n in range(5)],
        "relative error of the worst output",
    )
    limit = x(budget.max_error)
    parts.append(tag("line", x1=limit, x2=limit, y1=_TOP, y2=_BOTTOM, class_="limit"))
    parts.append(_label(f"budget {percent(budget.max_error)}", limit, _TOP - 8))
    path = " ".join(f"{x(point.error):.1f},{y(point.bytes):.1f}" for point in points)
    parts.append(tag("polyline", points=path, class_="curve"))
    for point in points:
        is_chosen = point == budget.chosen
        title = tag("title", f"{byte_size(point.bytes)} at {percent(point.error)}")
        place = {"cx": x(point.error), "cy": y(point.bytes), "r": 7 if is_chosen else 4}
        parts.append(tag("circle", title, class_="uint8" if is_chosen else "float32", **place))
    parts.append(_label("chosen", x(budget.chosen.error), y(budget.chosen.bytes) + 22))
    return _svg(parts, "Size against error")


def _frame(
    columns: Sequence[tuple[float, str]], rows: Sequence[tuple[float, str]], caption: str
) -> list[Markup]:
    parts = [_label(caption, (_LEFT + _RIGHT) / 2, _HEIGHT - 6)]
    parts += [_label(text, x, _BOTTOM + 16) for x, text in columns]
    for y, text in rows:
        parts.append(tag("line", x1=_LEFT, x2=_RIGHT, y1=y, y2=y, class_="rule"))
        parts.append(_label(text, _LEFT - 8, y + 4, anchor="end"))
    return parts


def _label(text: str, x: float, y: float, anchor: str = "middle") -> Markup:
    return tag("text", text, x=x, y=y, text_anchor=anchor)


def _svg(parts: Sequence[Markup], description: str) -> Markup:
    return tag("svg", parts, viewBox=f"0 0 {_WIDTH} {_HEIGHT}", role="img", aria_label=description)

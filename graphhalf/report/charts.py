"""The report's charts, as inline SVG. Their size does not depend on the number of weights."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from graphhalf.precision.guard import FLOAT16_MAX, FLOAT16_MIN_NORMAL, FLOAT16_MIN_SUBNORMAL
from graphhalf.report.markup import Markup, tag
from graphhalf.results import Budget, TradeOff, WeightResult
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
        """Returns a value's position. A value outside the axis is drawn at its edge."""
        scale: Callable[[float], float] = math.log if self.is_log else float
        value = min(max(value, self.low), self.high)
        share = (scale(value) - scale(self.low)) / (scale(self.high) - scale(self.low))
        return self.start + share * (self.end - self.start)


def range_chart(weights: Sequence[WeightResult]) -> Markup:
    """Draws a dot for each weight: its largest magnitude against its size."""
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


def budget_chart(budget: Budget, max_error: float, bytes_before: int) -> Markup:
    """Draws the size against the error, for the search under an error budget."""
    points = sorted({*budget.curve, budget.chosen}, key=lambda point: point.error)
    lowest = math.floor(math.log10(max_error / 30))
    highest = math.ceil(math.log10(max(max_error * 2, points[-1].error)))
    x = _Axis(10.0**lowest, 10.0**highest, _LEFT, _RIGHT)
    y = _Axis(0, max(bytes_before, *(point.bytes for point in points)), _BOTTOM, _TOP, is_log=False)
    parts = _frame(
        [(x(10.0**power), percent(10.0**power)) for power in range(lowest, highest + 1)],
        [(y(bytes_before * n / 4), byte_size(bytes_before * n // 4)) for n in range(5)],
        "relative error of the worst output",
    )
    parts += _limit(x(max_error), f"budget {percent(max_error)}")
    parts += _curve({point: (x(point.error), y(point.bytes)) for point in points}, budget.chosen)
    return _svg(parts, "Size against error")


def size_chart(budget: Budget, bytes_before: int) -> Markup:
    """Draws the agreement against the size, or the error if the model has no agreement."""
    points, allowed = budget.curve, budget.max_bytes or 0
    has_classes = all(point.agreement is not None for point in points)
    if has_classes:
        heights = [point.agreement or 0 for point in points]
        low, high = min(math.floor(min(heights) * 25) / 25, 0.96), 1.0
    else:
        heights = [min(point.error, 10) for point in points]
        low, high = 0, max(heights) or 1
    y = _Axis(low, high, _BOTTOM, _TOP, is_log=False)
    size_name = "zipped size" if budget.zipped else "size"
    widest = 1.1 * max(points[-1].bytes, min(allowed, bytes_before))
    x = _Axis(0, widest, _LEFT, _RIGHT, is_log=False)
    sizes, levels = np.linspace(0, widest, 6, endpoint=False), np.linspace(y.low, y.high, 5)
    parts = _frame(
        [(x(size), byte_size(int(size))) for size in sizes],
        [(y(level), percent(level)) for level in levels],
        f"{size_name}, against {'agreement' if has_classes else 'error'}",
    )
    if allowed:
        parts += _limit(x(allowed), f"budget {byte_size(allowed)}")
    places = {p: (x(p.bytes), y(height)) for p, height in zip(points, heights, strict=True)}
    return _svg(parts + _curve(places, budget.chosen), "What each size gives")


def bits_chart(weights: Sequence[WeightResult]) -> Markup:
    """Draws a bar for each weight, as high as its bits and as wide as its share of the values."""
    edges = np.cumsum([0, *(weight.bytes_before for weight in weights)])
    x = _Axis(0, max(int(edges[-1]), 1), _LEFT, _RIGHT, is_log=False)
    y = _Axis(0, 16, _BOTTOM, _TOP, is_log=False)
    rows = [(y(bits), f"{bits} bits") for bits in (2, 4, 8, 16)]
    parts = _frame(
        [], rows, "weights in the model's order, each as wide as its share of the values"
    )
    for weight, start, end in zip(weights, edges, edges[1:], strict=False):
        place = {"x": x(start), "y": y(weight.bits), "height": _BOTTOM - y(weight.bits)}
        title = tag("title", f"{weight.name}: {weight.bits} bits")
        if (width := x(end) - x(start)) > 0.2:
            parts.append(tag("rect", title, width=width, class_=f"bits {weight.storage}", **place))
    return _svg(parts, "Bits for each weight")


def _limit(x: float, text: str) -> list[Markup]:
    return [tag("line", x1=x, x2=x, y1=_TOP, y2=_BOTTOM, class_="limit"), _label(text, x, _TOP - 8)]


def _curve(places: Mapping[TradeOff, tuple[float, float]], chosen: TradeOff) -> list[Markup]:
    path = " ".join(f"{x:.1f},{y:.1f}" for x, y in places.values())
    parts = [tag("polyline", points=path, class_="curve")]
    for point, (x, y) in places.items():
        title = tag("title", f"{byte_size(point.bytes)}, with an error of {percent(point.error)}")
        kind, radius = ("uint8", 7) if point == chosen else ("float32", 4)
        parts.append(tag("circle", title, class_=kind, cx=x, cy=y, r=radius))
    return [*parts, _label("chosen", places[chosen][0] + 12, places[chosen][1] + 18, "start")]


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

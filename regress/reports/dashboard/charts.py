"""The geometry of the charts, in percent of the plot, so that they fit any width and their text stays legible."""

import math
from collections.abc import Sequence
from functools import lru_cache

from regress.bisect.summary import Level
from regress.flaky.intervals import Rate, percent
from regress.model import Record
from regress.reports.text import short_name

_MOST_LABELS = 5
_LONGEST_LABEL = 16
_THINNEST_BAR = 0.8  # One commit in ten thousand must still be seen.

Tick = tuple[str, str]  # A position and its label.


class RateChart(Record):
    band: str  # SVG paths.
    line: str
    dots: str
    hit_dots: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]
    change: str | None  # The position of the change.


class BeliefChart(Record):
    bars: str
    clean: str
    hit: str
    untestable: str
    x_ticks: list[Tick]
    y_ticks: list[Tick]


def rate_chart(points: Sequence[tuple[str, Rate]], change_at: int | None) -> RateChart:
    top, step = _round_up(max(rate.high for _, rate in points)), 100 / len(points)
    highs, lows, line = zip(*(_corners(index, step, rate, top) for index, (_, rate) in enumerate(points)), strict=True)
    dots = ["", ""]
    for place, (_, rate) in zip(line, points, strict=True):
        dots[rate.hits > 0] += f"M{place}h0"
    labelled = range(len(points) - 1, -1, -math.ceil(len(points) / _MOST_LABELS))
    return RateChart(
        f"M{' '.join(highs + lows[::-1])}z",
        f"M{' '.join(line)}",
        dots[0],
        dots[1],
        [(f"{(index + 0.5) * step:.1f}%", _shortened(points[index][0])) for index in labelled],
        _y_ticks(top),
        None if change_at is None else f"{change_at * step:.1f}%",
    )


@lru_cache(maxsize=4096)
def _corners(index: int, step: float, rate: Rate, top: float) -> tuple[str, str, str]:
    """The interval's upper and lower edges, and the point. The edges are flat, as nothing lies between points."""
    left, middle, right = (f"{(index + part) * step:.1f}" for part in (0.15, 0.5, 0.85))
    low, point, high = (f"{100 - 100 * each / top:.1f}" for each in (rate.low, rate.hits / rate.runs, rate.high))
    return f"{left} {high} {right} {high}", f"{right} {low} {left} {low}", f"{middle} {point}"


def sparkline(values: Sequence[float]) -> str:
    low, high = min(values), max(values)
    if low == high:
        return ""
    heights = (100 - 100 * (value - low) / (high - low) for value in values)
    return "M" + " ".join(f"{100 * at / (len(values) - 1):.0f} {y:.0f}" for at, y in enumerate(heights))


def belief_chart(level: Level) -> BeliefChart:
    """Draws the probability that each point is the culprit."""
    step = 100 / level.size
    chances = [each.probability / (each.last - each.first + 1) for each in level.segments]
    top = _round_up(max(chances, default=1))
    bars = []
    for segment, chance in zip(level.segments, chances, strict=True):
        width = max((segment.last - segment.first + 1) * step, _THINNEST_BAR)
        left = (segment.first + segment.last + 1) / 2 * step - width / 2
        bars.append(f"M{left:.2f} 100V{100 - 100 * chance / top:.2f}h{width:.2f}V100z")
    marks = {"clean": "", "hit": "", "untestable": ""}
    for tried in level.tried:
        kind = "untestable" if not tried.count.runs else "hit" if tried.count.hits else "clean"
        marks[kind] += f"M{(tried.point + 0.5) * step:.2f} 100v{-100 if kind == 'hit' else -40}"
    ends = [each for each in level.tried if each.point in (0, level.size - 1)]
    x_ticks = [("100%" if each.point else "0%", _shortened(short_name(each.label.name))) for each in ends]
    return BeliefChart("".join(bars), **marks, x_ticks=x_ticks, y_ticks=_y_ticks(top))


def _round_up(fraction: float) -> float:
    unit = 10.0 ** math.floor(math.log10(max(fraction, 1e-9)))
    return min(1.0, next(unit * each for each in (1, 2, 5, 10) if unit * each >= fraction))


def _y_ticks(top: float) -> list[Tick]:
    return [("0%", percent(top)), ("50%", percent(top / 2)), ("100%", "0%")]


def _shortened(label: str) -> str:
    """The end of a name is what tells two nightlies apart."""
    return label if len(label) <= _LONGEST_LABEL else f"…{label[1 - _LONGEST_LABEL :]}"

"""95% intervals on a hit rate, and how a rate is read and written."""

import math
from collections.abc import Callable
from functools import lru_cache
from typing import Literal

from regress.errors import InputError
from regress.model import Record

ALPHA = 0.05
SMALLEST_RATE = 1e-9  # Excluding less than this takes billions of runs.
_PRECISION = 1e-9  # This is in log-odds, so the error is relative to the rate.
_MAX_NEWTON_STEPS = 60  # Five are usual. At huge counts rounding can keep the last step above the precision.


IntervalMethod = Literal["clopper-pearson", "anytime"]


class Rate(Record):
    hits: int
    runs: int
    low: float
    high: float
    method: IntervalMethod


@lru_cache(maxsize=4096)
def rate_of(hits: int, runs: int, *, fixed: bool) -> Rate:
    """The rate with its interval. `fixed` says that the number of runs did not depend on their results.

    Otherwise the interval is a beta-binomial confidence sequence: wider, but valid however the run stopped.
    """
    if not 0 <= hits <= runs:
        raise ValueError(f"{hits} hits in {runs} runs is not a count")
    lowest = _clopper_pearson_low if fixed else _anytime_low
    low, high = lowest(hits, runs), 1 - lowest(runs - hits, runs)
    return Rate(hits, runs, low, high, "clopper-pearson" if fixed else "anytime")


def rate_of_trials(hits: int, trials: int, attempts: int, *, fixed: bool) -> Rate:
    """The rate of trials that were counted inside a program, with an interval as wide as its attempts allow.

    The trials of one attempt may all fail together, so a thousand of them prove no more than one does.
    """
    if trials == attempts:
        return rate_of(hits, trials, fixed=fixed)
    # The hits, in whole attempts. Each bound rounds them in the direction that widens the interval.
    rounded_down, remainder = divmod(hits * attempts, trials)
    lower = rate_of(rounded_down, attempts, fixed=fixed)
    upper = rate_of(rounded_down + (remainder > 0), attempts, fixed=fixed)
    return Rate(hits, trials, lower.low, upper.high, lower.method)


def clean_runs_to_exclude(rate: float) -> int:
    """How many runs without a hit exclude this rate, one-sided at 95%."""
    return 1 if rate >= 1 else math.ceil(math.log(ALPHA) / math.log1p(-rate))


def describe(rate: Rate) -> str:
    if not rate.runs:
        return "no runs"
    count = f"{rate.hits}/{rate.runs}"
    if not rate.hits:
        return f"{count}: the rate may still be {percent(rate.high)}"
    low = percent(rate.low).removesuffix("%")
    return f"{count} = {percent(rate.hits / rate.runs)} ({low} to {percent(rate.high)})"


def percent(fraction: float) -> str:
    """Two significant digits, or as many as keep a near miss from reading as 100%."""
    value = 100 * fraction
    if 99.5 <= value < 100:
        decimals = -math.floor(math.log10(100 - value))
    else:
        decimals = 1 - math.floor(math.log10(value)) if 0 < value < 10 else 0
    text = f"{value:.{decimals}f}"
    return f"{text.rstrip('0').rstrip('.') if decimals else text}%"


def parse_rate(text: str) -> float:
    """Reads "10%". A bare number is refused, as "1" could mean 1% or 100%."""
    number, sign, rest = text.strip().partition("%")
    try:
        rate = float(number) / 100
    except ValueError:
        rate = math.nan
    if not sign or rest or math.isnan(rate):
        raise InputError(f"{text!r} is not a rate: write a percentage, such as 10% or 0.5%")
    if not SMALLEST_RATE <= rate < 1:
        raise InputError(f"the rate {text!r} is out of range: give at least 0.0000001% and less than 100%")
    return rate


def log_beta(a: float, b: float) -> float:
    return math.lgamma(a) + math.lgamma(b) - math.lgamma(a + b)


def _anytime_low(hits: int, runs: int) -> float:
    """The lowest rate whose likelihood is at least alpha times the mean likelihood under Jeffreys' prior."""
    if not hits:
        return 0.0
    floor = log_beta(hits + 0.5, runs - hits + 0.5) - math.log(math.pi / ALPHA)

    def excess(p: float) -> tuple[float, float]:
        return hits * math.log(p) + (runs - hits) * math.log1p(-p) - floor, hits - runs * p

    return _solve(excess, _wilson_low(hits, runs, z=3.3))


def _clopper_pearson_low(hits: int, runs: int) -> float:
    """The rate at which the chance of this many hits or more is half of alpha."""
    if not hits:
        return 0.0
    a, b = hits, runs - hits + 1
    floor = log_beta(a, b) + math.log(a * ALPHA / 2)

    def excess(p: float) -> tuple[float, float]:
        fraction = _beta_fraction(a, b, p)
        return a * math.log(p) + b * math.log1p(-p) + math.log(fraction) - floor, a / fraction

    return _solve(excess, _wilson_low(hits, runs, z=1.96))


def _wilson_low(hits: int, runs: int, z: float) -> float:
    spread = z * math.sqrt(hits * (runs - hits) / runs + z * z / 4)
    return (hits + z * z / 2 - spread) / (runs + z * z)


def _solve(excess: Callable[[float], tuple[float, float]], p: float) -> float:
    """Newton's method on the log-odds, in which both bounds are roots of a rising, concave function."""
    for _ in range(_MAX_NEWTON_STEPS):
        value, slope = excess(p)
        step = value / slope
        p /= p + (1 - p) * math.exp(step)
        if step * step < _PRECISION:  # The error left is about the square of the step.
            break
    return p


def _beta_fraction(a: int, b: int, x: float) -> float:
    """The continued fraction of the incomplete beta function (DLMF 8.17.22), for x below the mean."""
    c, d = 1.0, 1 / (1 - (a + b) * x / (a + 1))
    value = d
    for m in range(1, b):
        even = m * (b - m) * x / ((a + 2 * m - 1) * (a + 2 * m))
        d, c = 1 / (1 + even * d), 1 + even / c
        value *= d * c
        odd = -(a + m) * (a + b + m) * x / ((a + 2 * m) * (a + 2 * m + 1))
        d, c = 1 / (1 + odd * d), 1 + odd / c
        value *= d * c
        if abs(d * c - 1) < 1e-12:
            break
    return value

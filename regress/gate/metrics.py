"""One metric on both sides: an interval on its ratio, and whether it got worse by more than a threshold."""

import math
import re
from statistics import median
from typing import Literal

from regress.flaky.intervals import ALPHA
from regress.flaky.paired import RiseExclusion, least_count, loses, median_interval
from regress.gate.summary import MetricChange, MetricStatus
from regress.isa.measures import trend_of
from regress.model import Case, Command, Metric, Record

_HIGHER_IS_BETTER = re.compile(r"(flops|[gtm]bps|[gtm]b[_/](per_)?s|bandwidth|throughput)$", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"(^|[^a-z])([num]s|seconds|time|latency|cycles)$", re.IGNORECASE)
_ERROR_NORM = re.compile(r"(^|[^a-z])err(ors?)?($|[^a-z])", re.IGNORECASE)
# Another order of rounding moves an error norm by a small factor, and can lift it just off zero.
_ERROR_NORM_THRESHOLD = 3.0
_ERROR_NORM_SLACK = 1e-6


class MetricRule(Record):
    better: Literal["higher", "lower"] | None  # A metric with no direction is shown, but not gated.
    threshold: float
    slack: float = 0.0  # A change no greater than this never counts, whatever its ratio.
    is_error_norm: bool = False  # It measures correctness, so a rise in only some runs is a regression too.


def rule_for(case: Case, name: str, threshold: float) -> MetricRule:
    if case.is_static:
        trend = trend_of(name)
        return MetricRule(trend.better, threshold, trend.slack)
    declared = case.body.metrics.get(name, Metric()) if isinstance(case.body, Command) else Metric()
    better = declared.better
    if better != "higher" and _ERROR_NORM.search(name):
        if declared.threshold is not None:
            return MetricRule("lower", declared.threshold, is_error_norm=True)
        return MetricRule("lower", _ERROR_NORM_THRESHOLD, _ERROR_NORM_SLACK, is_error_norm=True)
    if better is None and _HIGHER_IS_BETTER.search(name):
        better = "higher"
    elif better is None and _LOWER_IS_BETTER.search(name):
        better = "lower"
    return MetricRule(better, threshold if declared.threshold is None else declared.threshold)


class MetricComparison:
    """Counts the pairs in which the metric is worse, so that one slow outlier counts only once."""

    def __init__(self, name: str, rule: MetricRule, alpha: float, tolerance: float) -> None:
        self.name, self.rule, self._alpha = name, rule, alpha
        self._rise = RiseExclusion(tolerance)  # Only for an error norm.
        self._pairs: list[tuple[float, float]] = []
        self._worse = self._better = 0  # The pairs in which it moved by more than the threshold.
        self._steady = True
        self._shown_worse = self._shown_within = False

    def add(self, baseline: float, candidate: float) -> None:
        if self.rule.is_error_norm:
            baseline, candidate = (value if math.isfinite(value) else math.inf for value in (baseline, candidate))
        elif not math.isfinite(candidate - baseline):
            return
        self._pairs.append((baseline, candidate))
        self._steady &= self._pairs[0] == self._pairs[-1]
        worse, better = self._directions(baseline, candidate)
        self._worse += worse
        self._better += better
        self._rise.add(worse - better)
        self._shown_worse |= self._shows_worse(1)
        self._shown_within |= self._shows_within(1)

    def _directions(self, baseline: float, candidate: float) -> tuple[bool, bool]:
        """Whether the candidate is worse, and whether it is better, by more than the threshold."""
        scale = min(baseline, candidate) if self.rule.is_error_norm else baseline
        loss = baseline - candidate if self.rule.better == "higher" else candidate - baseline
        allowed = max(self.rule.threshold * abs(scale), self.rule.slack)
        return loss > allowed, loss < -allowed

    def _shows_worse(self, growth: float) -> bool:
        """After `growth` times as many pairs. Speed must be worse in most pairs, but an error norm only in some."""
        others = self._better if self.rule.is_error_norm else len(self._pairs) - self._worse
        return loses(self._worse * growth, others * growth, self._alpha)

    def _shows_within(self, growth: float) -> bool:
        if self.rule.is_error_norm:
            return self._rise.excluded or self._rise.would_exclude(growth)
        return loses((len(self._pairs) - self._worse) * growth, self._worse * growth, ALPHA)

    def status(self, deterministic: bool) -> MetricStatus:
        pairs = len(self._pairs)
        if self.rule.better is None or not pairs:
            return "not_gated"
        exact = deterministic and self._steady
        if self._shown_worse or (exact and self._worse > 1):
            return "worse"
        if loses(self._better, pairs - self._better, self._alpha) or (exact and self._better > 1):
            return "better"
        unmoved = exact and not (self._worse or self._better)
        return "within_threshold" if self._shown_within or unmoved else "undecided"

    def pairs_needed(self) -> int | None:
        pairs = len(self._pairs)
        total = least_count(lambda n: self._shows_worse(n / pairs) or self._shows_within(n / pairs), above=pairs)
        return total and total - pairs

    def change(self, status: MetricStatus) -> MetricChange | None:
        if not self._pairs:
            return None
        ratios = [_ratio(*pair) for pair in self._pairs]
        ratio, interval = median(ratios), median_interval(ratios)
        return MetricChange(
            name=self.name,
            baseline=_finite(median(baseline for baseline, _ in self._pairs)),
            candidate=_finite(median(candidate for _, candidate in self._pairs)),
            ratio=_finite(ratio),
            interval=interval if interval and all(map(math.isfinite, interval)) else None,
            better=self.rule.better,
            threshold=self.rule.threshold,
            status=status,
        )


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def _ratio(baseline: float, candidate: float) -> float:
    if baseline == candidate:
        return 1.0
    return candidate / baseline if baseline else math.copysign(math.inf, candidate)

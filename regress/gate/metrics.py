"""One metric on both sides: an interval on its ratio, and whether it got worse by more than a threshold."""

import math
import re
from statistics import median
from typing import Literal

from regress.flaky.intervals import ALPHA
from regress.flaky.paired import least_count, loses, median_interval
from regress.gate.summary import MetricChange, MetricStatus
from regress.isa.measures import trend_of
from regress.model import Case, Command, Metric, Record, StaticCheck

_HIGHER_IS_BETTER = re.compile(r"(flops|[gtm]bps|[gtm]b[_/](per_)?s|bandwidth|throughput)$", re.IGNORECASE)
_LOWER_IS_BETTER = re.compile(r"(^|[^a-z])([num]s|seconds|time|latency|cycles)$", re.IGNORECASE)


class MetricRule(Record):
    better: Literal["higher", "lower"] | None  # None: it is shown, and never decides anything.
    threshold: float
    slack: float = 0.0  # A change no greater than this never counts, whatever its ratio.


def rule_for(case: Case, name: str, threshold: float) -> MetricRule:
    if isinstance(case.body, StaticCheck):
        trend = trend_of(name)
        return MetricRule(trend.better, threshold, trend.slack)
    declared = case.body.metrics.get(name, Metric()) if isinstance(case.body, Command) else Metric()
    better = declared.better
    if better is None and _HIGHER_IS_BETTER.search(name):
        better = "higher"
    elif better is None and _LOWER_IS_BETTER.search(name):
        better = "lower"
    return MetricRule(better, threshold if declared.threshold is None else declared.threshold)


class MetricComparison:
    """Sign tests on the pairs, so that one slow outlier is one vote, whatever its size."""

    def __init__(self, name: str, rule: MetricRule, alpha: float) -> None:
        self._name, self._rule, self._alpha = name, rule, alpha
        self._pairs: list[tuple[float, float]] = []
        self._worse = self._better = 0  # Pairs beyond the threshold.
        self._steady = True
        self._shown_worse = self._shown_within = False

    def add(self, baseline: float, candidate: float) -> None:
        if not math.isfinite(candidate - baseline):
            return
        self._pairs.append((baseline, candidate))
        self._steady &= self._pairs[0] == self._pairs[-1]
        loss = baseline - candidate if self._rule.better == "higher" else candidate - baseline
        allowed = max(self._rule.threshold * abs(baseline), self._rule.slack)
        self._worse += loss > allowed
        self._better += loss < -allowed
        others = len(self._pairs) - self._worse
        self._shown_worse |= loses(self._worse, others, self._alpha)
        self._shown_within |= loses(others, self._worse, ALPHA)

    def status(self, deterministic: bool) -> MetricStatus:
        pairs = len(self._pairs)
        if self._rule.better is None or not pairs:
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

        def enough(total: int) -> bool:
            worse = self._worse * total / pairs
            return loses(worse, total - worse, self._alpha) or loses(total - worse, worse, ALPHA)

        total = least_count(enough, above=pairs)
        return total and total - pairs

    def change(self, status: MetricStatus) -> MetricChange | None:
        if not self._pairs:
            return None
        ratios = [_ratio(*pair) for pair in self._pairs]
        ratio, interval = median(ratios), median_interval(ratios)
        return MetricChange(
            name=self._name,
            baseline=median(baseline for baseline, _ in self._pairs),
            candidate=median(candidate for _, candidate in self._pairs),
            ratio=ratio if math.isfinite(ratio) else None,
            interval=interval if interval and all(map(math.isfinite, interval)) else None,
            better=self._rule.better,
            threshold=self._rule.threshold,
            status=status,
        )


def _ratio(baseline: float, candidate: float) -> float:
    if baseline:
        return candidate / baseline
    return math.copysign(math.inf, candidate) if candidate else 1.0

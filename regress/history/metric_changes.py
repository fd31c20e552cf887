"""Finds a metric that stepped to a worse value and has stayed there."""

import math
from collections.abc import Iterator, Sequence
from statistics import median

from regress.gate.metrics import MetricRule, rule_for
from regress.history.samples import Sample
from regress.model import Case, Record

THRESHOLD = 0.05  # As in a gate, a smaller change is not reported unless the suite sets its own threshold.
_SAMPLES_READ = 60
_SAMPLES_BEFORE = 10  # The earlier level is taken from at most this many samples.
_LEAST_ORDERINGS = 100  # Noise alone puts all the later samples last in one of this many orderings.
_LEAST_ATTEMPTS = 5


class MetricRegression(Record):
    name: str
    before: float  # The median of the samples' means.
    after: float
    last_good: Sample
    first_bad: Sample


def metric_regressions(case: Case, samples: Sequence[Sample], *, deterministic: bool) -> Iterator[MetricRegression]:
    measured = [sample for sample in samples[-_SAMPLES_READ:] if sample.metrics]
    for name in measured[-1].metrics if len(measured) > 1 else ():
        rule = rule_for(case, name, THRESHOLD)
        if rule.better and (
            found := _regression(name, rule, [s for s in measured if name in s.metrics], deterministic)
        ):
            yield found


def _regression(name: str, rule: MetricRule, samples: list[Sample], deterministic: bool) -> MetricRegression | None:
    sign = -1 if rule.better == "higher" else 1
    costs = [sign * sample.metrics[name].total / sample.metrics[name].count for sample in samples]

    def is_worse(before: float, after: float) -> bool:
        return after - before > max(rule.threshold * abs(before), rule.slack)

    if not is_worse(min(costs), costs[-1]):
        return None
    # The step is where the later values are furthest clear of the earlier ones.
    gap, at = max((min(costs[at:]) - max(costs[:at][-_SAMPLES_BEFORE:]), at) for at in range(1, len(costs)))
    start = max(0, at - _SAMPLES_BEFORE)
    before, after = median(costs[start:at]), median(costs[at:])
    if gap <= 0 or not is_worse(before, after):
        return None
    is_unlikely_order = math.comb(len(costs) - start, at - start) >= _LEAST_ORDERINGS
    if not (deterministic or is_unlikely_order or _attempts_are_apart(name, samples[start:at], samples[at:])):
        return None
    return MetricRegression(name, sign * before, sign * after, samples[at - 1], samples[at])


def _attempts_are_apart(name: str, before: list[Sample], after: list[Sample]) -> bool:
    """Whether both sides have several attempts, and the ranges of their values do not overlap."""
    sides = [[sample.metrics[name] for sample in side] for side in (before, after)]
    if any(sum(each.count for each in side) < _LEAST_ATTEMPTS for side in sides):
        return False
    lower, upper = sorted((min(each.low for each in side), max(each.high for each in side)) for side in sides)
    return lower[1] < upper[0]

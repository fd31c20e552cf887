"""Sums up a finished search: its counts, and the warnings that go with them."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import pairwise
from statistics import median

from regress.bisect.measuring.state import SearchState
from regress.bisect.measuring.symptom import values_of
from regress.bisect.summary import Count, Level, Segment, TestedPoint
from regress.flaky.counter import HitCounter
from regress.flaky.fisher import chance_of_difference
from regress.model import HITS, Outcome

UNEVEN_ALPHA = 0.002  # The chance of a warning that the rate changed more than once, when it did not.
SUSPECTS_NAMED = 20
ERRORS_NAMED = 3


def level_of(state: SearchState) -> Level:
    search, history, found = state.search, state.history, state.search.conclusion()
    measured = all(end in state.evidence for end in search.ends)
    first, last = (found.first, found.last) if measured and found.status != "no_change" else (1, 0)
    before, after = state.points_around(first, last or search.ends[1])
    suspects = state.culprits(first, last)
    if len(suspects) > SUSPECTS_NAMED:
        del suspects[SUSPECTS_NAMED // 2 : -SUSPECTS_NAMED // 2]
    reasons = {point: untestable.reason for point, untestable in state.untestable.items()}
    points = sorted({*state.evidence, *state.same_code, *reasons})
    edges = pairwise(search.posterior.edges.tolist())
    uneven = [*_uneven(state, before), *_uneven(state, after)]
    return Level(
        title=history.title,
        size=history.size,
        status=found.status,
        probability=found.probability if measured else 0.0,
        first=first,
        last=last,
        suspects=suspects,
        before=_count(state, before),
        after=_count(state, after),
        tried=[
            TestedPoint(point, label, _count(state, [point]), reasons.get(point, ""), state.same_code.get(point))
            for point, label in zip(points, history.labels(points), strict=True)
        ],
        segments=[Segment(low + 1, high, search.posterior.mass(low + 1, high)) for low, high in edges],
        signatures=(_signatures(state, before), _signatures(state, after)),
        warnings=[*state.remarks, *_other_failure(state), *_errors(state), *uneven],
        obstacle=next((state.untestable[end].log for end in state.untestable_ends), ""),
        reverted=0 < last <= history.base,
    )


def _counter(state: SearchState, points: list[int]) -> HitCounter:
    counter = HitCounter()
    for attempt, hit in state.evidence_at(points):
        counter.add(attempt.device, hit)
    return counter


def _count(state: SearchState, points: list[int]) -> Count:
    counter = _counter(state, points)
    threshold, attempts = state.symptom.threshold, (attempt for attempt, _ in state.evidence_at(points))
    values = values_of(attempts, state.symptom.test, threshold.metric) if threshold else []
    return Count(counter.attempts_hit, counter.attempts, median(values) if values else None)


def _signatures(state: SearchState, points: list[int]) -> dict[str, int]:
    results = (result for attempt, _ in state.evidence_at(points) for result in attempt.counted(state.symptom.test))
    return dict(Counter(result.signature for result in results if result.outcome in HITS).most_common(5))


def _errors(state: SearchState) -> Iterator[str]:
    """The errors that are in no count, and that did not make their point untestable."""
    errors: dict[str, list[int]] = defaultdict(list)
    for point, attempts in sorted(state.attempts_by_point().items()):
        for attempt in attempts if point not in state.untestable else ():
            results = (result for result in attempt.results if result.outcome is Outcome.ERROR)
            for signature in {each.signature or each.message.partition("\n")[0] for each in results}:
                if signature != state.symptom.error:
                    errors[signature].append(point)
    for signature, points in list(errors.items())[:ERRORS_NAMED]:
        yield f"In {len(points):,} of the attempts, first at {state.history.short_name(points[0])}: {signature}"
    if len(errors) > ERRORS_NAMED:
        yield f"Other kinds of error: {len(errors) - ERRORS_NAMED:,}."


def _other_failure(state: SearchState) -> Iterator[str]:
    """Any hit counts, so a failure that came and went can take the blame for the one that the user has."""
    found, name = state.search.conclusion(), state.history.short_name
    if not found.has_culprit or state.symptom.signature or state.symptom.threshold:
        return
    point, end = (found.first - 1, 0) if state.options.find_fix else (found.last, state.history.size - 1)
    near, far = _signatures(state, [state.same_code.get(point, point)]), _signatures(state, [end])
    if near and far and near.keys().isdisjoint(far):
        own, wanted = next(iter(near)), next(iter(far))
        yield (
            f"{name(point)} hits with {own!r}, but {name(end)} with {wanted!r}. "
            f"If those are two bugs, follow the second with --signature {shlex.quote(wanted)}."
        )


def _uneven(state: SearchState, points: list[int]) -> Iterator[str]:
    """The search assumes that the runs on one side of the culprit are independent, and have one rate."""
    total = _counter(state, points)
    for point in points:
        own = _count(state, [point])
        rest = (total.attempts_hit - own.hits, total.attempts - own.runs)
        if rest[1] and chance_of_difference((own.hits, own.runs), rest) < UNEVEN_ALPHA / len(points):
            yield from filter(None, [total.device_warning()])  # Uneven rates would also look like bursts.
            yield (
                f"{state.history.short_name(point)} hit {own.hits}/{own.runs}, against {rest[0]}/{rest[1]} "
                "elsewhere on its side: the rate may have changed more than once."
            )
            return
    yield from total.warnings()

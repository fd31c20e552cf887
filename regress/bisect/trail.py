"""One subject's evidence along one history: feeds its search, and sums up what was seen."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise
from statistics import median

from msgspec.structs import replace

from regress.bisect.belief import Counts, rate_prior
from regress.bisect.bench import Bench
from regress.bisect.history import History, Label
from regress.bisect.search import Search
from regress.bisect.subject import Question, Sighting, Subject
from regress.bisect.summary import Count, Level, Segment, Tried
from regress.errors import MachineError
from regress.flaky.counter import HitCounter
from regress.flaky.fisher import chance_of_difference
from regress.flaky.signatures import signature_of
from regress.model import HITS, Outcome

# A point is given up after this many attempts in a row without evidence. A failure that hides the followed
# one in 70% of runs gets that far once in 70 times.
MAX_BLANKS = 12
UNEVEN_CHANCE = 0.002  # Of a warning that the rate changed more than once, when it did not.
SUSPECTS_NAMED = 20
ERRORS_NAMED = 3
_NOT_RUN = frozenset({Outcome.SKIP, Outcome.BUILD_ERROR})


class Trail:
    def __init__(
        self,
        bench: Bench,
        history: History,
        subject: Subject,
        question: Question,
        known: tuple[Counts, Counts] | None = None,
    ) -> None:
        """`known` are the counts before and after the commit that this history lies inside."""
        self.history, self.subject = history, subject
        prior = rate_prior(fix=question.find_fix, deterministic=subject.deterministic)
        prior, rivals = (prior.given(*known), 1) if known else (prior, subject.rivals)
        self.search = Search(history.size, question.confidence, prior, rivals, history.landmark)
        self.excuses: dict[int, tuple[str, str]] = {}  # Why a point cannot be tested, and a log.
        self.remarks: list[str] = []
        self._bench, self._question, self._find_fix = bench, question, question.find_fix
        self._seen: Counter[int] = Counter()
        self._blanks: Counter[int] = Counter()
        self._machine_faults = 0  # In a row.
        self._evidence: dict[int, list[tuple[Sighting, bool]]] = defaultdict(list)

    def good_side(self) -> "Trail | None":
        """The search for where the culprit's failure begins, if that failure also appears on its good side."""
        search = self.search.good_side(fix=self._find_fix)
        if search is None or self.subject.threshold or self.subject.deterministic:
            return None
        good, bad = self._hit_signatures()
        if not (shared := [signature for signature in good if signature in bad]):
            return None
        subject = self.subject if good.keys() <= bad.keys() else replace(self.subject, signature=shared[0])
        further = Trail(self._bench, self.history, subject, self._question)
        further.search = search
        level = self.level()
        where = level.suspects[-1].name if level.status == "found" else f"one of {level.last - level.first + 1}"
        further.remarks = [
            *self.remarks,
            f"The rate changes in more than one step. Another step is at {where}: from "
            f"{level.before.hits}/{level.before.runs} to {level.after.hits}/{level.after.runs}.",
        ]
        return further

    def _hit_signatures(self) -> tuple[Counter[str], Counter[str]]:
        """Of the hits on the culprit's good side, and on its bad side."""
        answer = self.search.answer()
        before, after = (
            Counter(hit.signature for sighting, _ in self._readings(points) for hit in self.subject.hits_in(sighting))
            for points in self._sides(answer.first, answer.last)
        )
        return (after, before) if self._find_fix else (before, after)

    def _sides(self, first: int, last: int) -> tuple[list[int], list[int]]:
        """The tested points before `first`, and those from `last` on."""
        points = sorted(filter(self.search.covers, self._evidence))
        return [point for point in points if point < first], [point for point in points if point >= last]

    def update_all(self) -> None:
        sides = {*self._bench.sides_of(self.subject.case), *self._bench.untestable}
        for point in range(self.history.size):
            if self.history.side(point) in sides:
                self.update(point)

    def update(self, point: int) -> None:
        """Takes in what the bench has learnt of the point."""
        side = self.history.side(point)
        sightings = self._bench.sightings(self.subject.case, side)
        fresh, self._seen[point] = sightings[self._seen[point] :], len(sightings)
        for sighting in fresh:
            applies = self.subject.applies_to(sighting)
            if not applies and sighting.was_filtered != self.subject.alone:
                continue  # It was asked for by the other experiment.
            hit = self.subject.read(sighting) if applies else None
            if hit is None:
                self._note_blank(point, sighting, is_latest=sighting is fresh[-1])
            elif sighting.number >= self.subject.pilot_runs.get(side, 0):
                self._blanks[point] = self._machine_faults = 0
                self._evidence[point].append((sighting, hit))
                self.search.record(point, hit, 1)
        if side in self._bench.untestable:
            self.excuses[point] = self._bench.untestable[side]
        self.search.closed.update(self.excuses)

    def _note_blank(self, point: int, sighting: Sighting, *, is_latest: bool) -> None:
        if fault := next((result for result in sighting.results if result.machine_fault), None):
            # That says nothing of the point, so a resumed bisect tries it again.
            self._machine_faults += sighting.is_new
            if is_latest and sighting.is_new and self._machine_faults >= MAX_BLANKS:
                raise MachineError(f"the machine keeps failing: {fault.message}; mend it, then add --resume")
            return
        self._blanks[point] += 1
        results = sighting.by_test.get(self.subject.test) or sighting.results
        for_good = self.subject.deterministic or all(result.outcome in _NOT_RUN for result in results)
        for_good = for_good and self.subject.applies_to(sighting)
        if is_latest and (self._blanks[point] >= MAX_BLANKS or (for_good and point not in self._evidence)):
            self.excuses[point] = (self.subject.excuse(sighting), results[0].log if results else "")

    @property
    def broken_ends(self) -> list[int]:
        return [end for end in self.search.ends if end in self.excuses and end not in self._evidence]

    def status(self) -> str:
        search = self.search
        first, last = (
            search.belief.suspects(search.confidence) if search.ends_differ else (search.ends[0] + 1, search.ends[1])
        )
        rates = "{}/{} before and {}/{} after".format(*sum(search.pooled(first, last), ()))
        if not search.ends_differ:
            return f"measuring the ends: {rates}" if self._evidence else ""
        left = timedelta(seconds=round(search.cost_left() * self._bench.run_seconds))
        return f"{last - first + 1:,} suspect{'s' * (last > first)}, {rates}, about {left} left"

    def culprits(self, first: int, last: int) -> list[Label]:
        """Going backwards, a step takes away the point before it."""
        return self.history.labels([point - (point <= self.history.base) for point in range(first, last + 1)])

    def level(self) -> Level:
        search, answer = self.search, self.search.answer()
        measured = all(end in self._evidence for end in search.ends)
        first, last = (answer.first, answer.last) if measured and answer.status != "no_change" else (1, 0)
        before, after = self._sides(first, last or search.ends[1])
        suspects = self.culprits(first, last)
        if len(suspects) > SUSPECTS_NAMED:
            del suspects[SUSPECTS_NAMED // 2 : -SUSPECTS_NAMED // 2]
        edges = pairwise(search.belief.edges.tolist())
        return Level(
            title=self.history.title,
            size=self.history.size,
            status=answer.status,
            probability=answer.probability if measured else 0.0,
            first=first,
            last=last,
            suspects=suspects,
            before=self._count(before),
            after=self._count(after),
            tried=self._tried(),
            segments=[Segment(low + 1, high, search.belief.mass(low + 1, high)) for low, high in edges],
            signatures=(self._signatures(before), self._signatures(after)),
            warnings=[
                *self.remarks,
                *self._other_failure(),
                *self._errors(),
                *self._warnings(before),
                *self._warnings(after),
            ],
            obstacle=next((self.excuses[end][1] for end in self.broken_ends), ""),
            reverted=0 < last <= self.history.base,
        )

    def example(self, near: int) -> tuple[str, int | None]:
        """The message of a hit as near to that point as may be, and what `regress show` calls it."""
        for point in sorted(self._evidence, key=lambda point: abs(point - near)):
            for sighting, _ in self._evidence[point]:
                for hit in self.subject.hits_in(sighting):
                    job = self.subject.case, self.history.side(point)
                    return hit.message, self._bench.attempt_id(job, sighting.number, hit.test)
        return "", None

    def _tried(self) -> list[Tried]:
        points = sorted({*self._evidence, *self.excuses})
        return [
            Tried(point, label, self._count([point]), self.excuses.get(point, ("", ""))[0])
            for point, label in zip(points, self.history.labels(points), strict=True)
        ]

    def _readings(self, points: Iterable[int]) -> list[tuple[Sighting, bool]]:
        return [reading for point in points for reading in self._evidence.get(point, ())]

    def _counter(self, points: list[int]) -> HitCounter:
        counter = HitCounter()
        for sighting, hit in self._readings(points):
            counter.add(sighting.device, hit)
        return counter

    def _count(self, points: list[int]) -> Count:
        readings, threshold, counter = self._readings(points), self.subject.threshold, self._counter(points)
        values = [sighting.value(self.subject.test, threshold.metric) for sighting, _ in readings if threshold]
        middle = median(value for value in values if value is not None) if values else None
        return Count(counter.attempts_hit, counter.attempts, middle)

    def _signatures(self, points: Iterable[int]) -> dict[str, int]:
        results = (result for sighting, _ in self._readings(points) for result in sighting.counted(self.subject.test))
        return dict(Counter(result.signature for result in results if result.outcome in HITS).most_common(5))

    def _errors(self) -> Iterator[str]:
        """The errors that are in no count, and that the table does not give as a reason for skipping a point."""
        errors: dict[str, list[int]] = defaultdict(list)
        for point in sorted(self._seen.keys() - self.excuses.keys()):
            for sighting in self._bench.sightings(self.subject.case, self.history.side(point)):
                results = (result for result in sighting.results if result.outcome is Outcome.ERROR)
                for signature in {each.signature or signature_of(each.outcome, each.message) for each in results}:
                    errors[signature].append(point)
        errors.pop(self.subject.error or "", None)
        for signature, points in list(errors.items())[:ERRORS_NAMED]:
            first = self.history.short_name(points[0])
            yield f"Not counted, in {len(points):,} of the attempts, first at {first}: {signature}"
        if len(errors) > ERRORS_NAMED:
            yield f"There were {len(errors) - ERRORS_NAMED:,} more kinds of error."

    def _other_failure(self) -> Iterator[str]:
        """Any hit counts, so a failure that came and went can take the blame for the one that the user has."""
        answer = self.search.answer()
        if answer.status not in ("found", "range") or self.subject.signature or self.subject.threshold:
            return
        point, end = (answer.first - 1, 0) if self._find_fix else (answer.last, self.search.ends[1])
        near, far = self._signatures([point]), self._signatures([end])
        if near and far and near.keys().isdisjoint(far):
            own, wanted = next(iter(near)), next(iter(far))
            yield (
                f"{self.history.short_name(point)} hits with {own!r}, but {self.history.short_name(end)} with "
                f"{wanted!r}. If those are two bugs, follow the second with --signature {shlex.quote(wanted)}."
            )

    def _warnings(self, points: list[int]) -> Iterator[str]:
        """The search takes one side's runs to be independent, with one rate. These say where they are not."""
        counter, total = self._counter(points), self._count(points)
        if warning := counter.device_warning():
            yield warning
        for point in points:
            own = self._count([point])
            rest = (total.hits - own.hits, total.runs - own.runs)
            if rest[1] and chance_of_difference((own.hits, own.runs), rest) < UNEVEN_CHANCE / len(points):
                yield (
                    f"{self.history.short_name(point)} hit {own.hits}/{own.runs}, against {rest[0]}/{rest[1]} "
                    "elsewhere on its side: the rate may have changed more than once."
                )
                return
        if warning := counter.burst_warning():
            yield warning

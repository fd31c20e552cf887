"""One subject's evidence along one history: feeds its search, and sums up what was seen."""

import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from datetime import timedelta
from itertools import pairwise
from statistics import median

from regress.bisect.belief import Counts, rate_prior
from regress.bisect.bench import Bench
from regress.bisect.history import History, Label
from regress.bisect.search import Search
from regress.bisect.subject import Question, Sighting, Subject
from regress.bisect.summary import Count, Level, Segment, Tried
from regress.errors import MachineError
from regress.flaky.bursts import BurstCheck
from regress.flaky.devices import odd_device
from regress.flaky.fisher import chance_of_difference
from regress.model import HITS, Outcome

# A point is given up after this many attempts in a row without evidence. A failure that hides the followed
# one in 70% of runs gets that far once in 70 times.
MAX_BLANKS = 12
UNEVEN_CHANCE = 0.002  # Of a warning that the rate changed more than once, when it did not.
SUSPECTS_NAMED = 20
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
        self._bench, self._find_fix = bench, question.find_fix
        self._seen: Counter[int] = Counter()
        self._blanks: Counter[int] = Counter()
        self._evidence: dict[int, list[tuple[Sighting, bool]]] = defaultdict(list)

    def update(self, point: int) -> None:
        """Takes in what the bench has learnt of the point."""
        side = self.history.side(point)
        sightings = self._bench.sightings(self.subject.case, side)
        fresh, self._seen[point] = sightings[self._seen[point] :], len(sightings)
        for sighting in fresh:
            hit = self.subject.read(sighting)
            if hit is None:
                self._note_blank(point, sighting, is_latest=sighting is fresh[-1])
            elif sighting.number >= self.subject.pilot_runs.get(side, 0):
                self._blanks[point] = 0
                self._evidence[point].append((sighting, hit))
                self.search.record(point, hit, 1)
        if side in self._bench.untestable:
            self.excuses[point] = self._bench.untestable[side]
        self.search.closed.update(self.excuses)

    def _note_blank(self, point: int, sighting: Sighting, *, is_latest: bool) -> None:
        if fault := next((result for result in sighting.results if result.machine_fault), None):
            # That says nothing of the point, so a resumed bisect tries it again.
            self._blanks[point] += sighting.is_new
            if is_latest and sighting.is_new and self._blanks[point] >= MAX_BLANKS:
                raise MachineError(f"the machine keeps failing: {fault.message}; mend it, then add --resume")
            return
        self._blanks[point] += 1
        results = sighting.by_test.get(self.subject.test) or sighting.results
        for_good = self.subject.deterministic or all(result.outcome in _NOT_RUN for result in results)
        if is_latest and (self._blanks[point] >= MAX_BLANKS or (for_good and point not in self._evidence)):
            self.excuses[point] = (self.subject.excuse(sighting), results[0].log if results else "")

    @property
    def broken_ends(self) -> list[int]:
        return [end for end in self.search.ends if end in self.excuses and end not in self._evidence]

    def status(self) -> str:
        search = self.search
        first, last = search.belief.suspects(search.confidence) if search.ends_differ else (1, search.ends[1])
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
        before = [point for point in self._evidence if point < first]
        after = [point for point in self._evidence if point >= (last or search.ends[1])]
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
            warnings=[*self.remarks, *self._other_failure(), *self._warnings(before), *self._warnings(after)],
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

    def _count(self, points: Iterable[int]) -> Count:
        readings, threshold = self._readings(points), self.subject.threshold
        values = [sighting.value(self.subject.test, threshold.metric) for sighting, _ in readings if threshold]
        middle = median(value for value in values if value is not None) if values else None
        return Count(sum(hit for _, hit in readings), len(readings), middle)

    def _signatures(self, points: Iterable[int]) -> dict[str, int]:
        results = (result for sighting, _ in self._readings(points) for result in sighting.counted(self.subject.test))
        return dict(Counter(result.signature for result in results if result.outcome in HITS).most_common(5))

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
        bursts, total = BurstCheck(), self._count(points)
        devices: dict[str, Counts] = defaultdict(lambda: (0, 0))
        for sighting, hit in self._readings(points):
            bursts.add(hit)
            if sighting.device.id:
                name = f"{sighting.device.id} of {sighting.device.host}"
                devices[name] = (devices[name][0] + hit, devices[name][1] + 1)
        if odd := odd_device(devices):
            yield odd.warning()
        for point in points:
            own = self._count([point])
            rest = (total.hits - own.hits, total.runs - own.runs)
            if rest[1] and chance_of_difference((own.hits, own.runs), rest) < UNEVEN_CHANCE / len(points):
                yield (
                    f"{self.history.short_name(point)} hit {own.hits}/{own.runs}, against {rest[0]}/{rest[1]} "
                    "elsewhere on its side: the rate may have changed more than once."
                )
                return
        if warning := bursts.warning():
            yield warning

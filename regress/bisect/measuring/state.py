"""The state of one search: what each point of a history has shown of one symptom."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from datetime import timedelta

from msgspec.structs import replace

from regress.bisect.history import History, Label, Untestable
from regress.bisect.measuring.symptom import AttemptResults, BisectOptions, Symptom
from regress.bisect.measuring.tester import PointTester
from regress.bisect.search.planner import Search
from regress.bisect.search.posterior import Counts, rate_prior
from regress.bisect.summary import ExampleHit
from regress.errors import MachineError
from regress.model import Outcome

# A point is given up after this many attempts in a row without evidence. If another failure hides the followed
# one in 70% of runs, that happens once in 70 times.
MAX_WITHOUT_EVIDENCE = 12
_NOT_RUN = frozenset({Outcome.SKIP, Outcome.BUILD_ERROR})


class SearchState:
    def __init__(
        self,
        tester: PointTester,
        history: History,
        symptom: Symptom,
        options: BisectOptions,
        known: tuple[Counts, Counts] | None = None,
        search: Search | None = None,
    ) -> None:
        """`known` has the counts before and after the commit that this history lies inside."""
        self.tester, self.history, self.symptom, self.options = tester, history, symptom, options
        prior = rate_prior(fix=options.find_fix, deterministic=symptom.deterministic)
        prior, alternatives = (prior.given(*known), 1) if known else (prior, symptom.alternatives)
        self.search = search or Search(history.size, options.confidence, prior, alternatives, history.base)
        self.search.suspect_first(history.likely)
        self.evidence: dict[int, list[tuple[AttemptResults, bool]]] = {}  # By point: each attempt, and if it hit.
        self.untestable: dict[int, Untestable] = {}
        self.same_code: dict[int, int] = {}  # From a point without runs to a tested point that has the same code.
        self.remarks: list[str] = []
        self._attempts_read: Counter[int] = Counter()
        self._without_evidence: Counter[int] = Counter()  # In a row, by point.
        self._machine_faults = 0  # In a row.
        self.update()

    def attempts_by_point(self) -> dict[int, list[AttemptResults]]:
        by_side, points = self.tester.attempts_of(self.symptom.case), self.history.points_by_side
        return {points[side]: attempts for side, attempts in by_side.items() if side in points}

    def update(self) -> None:
        """Reads the attempts that the tester has gained since the last call."""
        for point, attempts in self.attempts_by_point().items():
            for attempt in attempts[self._attempts_read[point] :]:
                self._read(point, attempt, is_latest=attempt is attempts[-1])
            self._attempts_read[point] = len(attempts)
        for side, untestable in self.tester.record.untestable.items():
            if side in self.history.points_by_side:
                self.untestable[self.history.points_by_side[side]] = untestable
        self.search.excluded.update(self.untestable)
        self._share_evidence()

    def _share_evidence(self) -> None:
        digests = {
            point: by_case[self.symptom.case]
            for side, by_case in self.tester.record.behaviours.items()
            if self.symptom.case in by_case and (point := self.history.points_by_side.get(side)) is not None
        }
        if digests.get(0) == digests.get(self.history.size - 1):
            return  # If such ends differ all the same, then the code is not what matters.
        self.same_code = {}
        groups: dict[str, list[int]] = defaultdict(list)
        for point in sorted(filter(self.search.covers, digests)):
            groups[digests[point]].append(point)
        for points in groups.values():
            if tested := [point for point in points if point in self.evidence]:
                self.search.same_rate(points)
                self.same_code |= {point: tested[0] for point in points if point not in tested}

    def point_to_run(self, point: int) -> int:
        """A point with the same code as a tested one needs no runs of its own, while that one can still run."""
        other = self.same_code.get(point, point)
        return point if point in self.search.ends or other in self.search.excluded else other

    def _read(self, point: int, attempt: AttemptResults, *, is_latest: bool) -> None:
        symptom = self.symptom
        applies = symptom.applies_to(attempt)
        if not applies and attempt.was_filtered != symptom.alone:
            return  # The other experiment asked for this attempt.
        if applies and (hit := symptom.read(attempt)) is not None:
            if attempt.number >= symptom.pilot_runs.get(self.history.side(point), 0):
                self._without_evidence[point] = self._machine_faults = 0
                self.evidence.setdefault(point, []).append((attempt, hit))
                self.search.record(point, hit, 1)
        elif fault := next((result for result in attempt.results if result.machine_fault), None):
            self._machine_faults += attempt.is_new  # After a resume, the machine gets a fresh chance.
            if is_latest and self._machine_faults >= MAX_WITHOUT_EVIDENCE:
                reason = fault.message.partition("\n")[0]
                raise MachineError(f"the machine keeps failing: {reason}; fix it, then add --resume")
        else:
            self._without_evidence[point] += 1
            results = attempt.by_test.get(symptom.test) or attempt.results
            will_repeat = symptom.deterministic or all(result.outcome in _NOT_RUN for result in results)
            is_hopeless = applies and will_repeat and point not in self.evidence
            if is_latest and (is_hopeless or self._without_evidence[point] >= MAX_WITHOUT_EVIDENCE):
                self.untestable[point] = Untestable(symptom.why_no_evidence(attempt), results[0].log if results else "")

    @property
    def untestable_ends(self) -> list[int]:
        return [end for end in self.search.ends if end in self.untestable and end not in self.evidence]

    def points_around(self, first: int, last: int) -> tuple[list[int], list[int]]:
        """The tested points before `first`, and those from `last` on."""
        points = sorted(filter(self.search.covers, self.evidence))
        return [point for point in points if point < first], [point for point in points if point >= last]

    def evidence_at(self, points: Iterable[int]) -> list[tuple[AttemptResults, bool]]:
        return [each for point in points for each in self.evidence.get(point, ())]

    def culprits(self, first: int, last: int) -> list[Label]:
        """Where the history runs backwards, a step takes away the point before it."""
        base = self.history.base
        return self.history.labels([point - 1 if point <= base else point for point in range(first, last + 1)])

    def good_side(self) -> "SearchState | None":
        """The search for where the culprit's failure begins, if that failure also appears on its good side."""
        symptom, found = self.symptom, self.search.conclusion()
        search = self.search.good_side(fix=self.options.find_fix)
        if search is None or symptom.threshold or symptom.deterministic:
            return None
        before, after = (
            Counter(hit.signature for attempt, _ in self.evidence_at(points) for hit in symptom.hits_in(attempt))
            for points in self.points_around(found.first, found.last)
        )
        good, bad = (after, before) if self.options.find_fix else (before, after)
        if not (shared := [signature for signature in good if signature in bad]):
            return None
        if len(shared) < len(good):  # The good side has other failures too, which must not take the blame.
            symptom = replace(symptom, signature=shared[0])
        further = SearchState(self.tester, self.history, symptom, self.options, search=search)
        place = " to ".join(map(self.history.short_name, sorted({found.first, found.last})))
        counts = " to ".join(f"{hits}/{runs}" for hits, runs in self.search.pooled(found.first, found.last))
        further.remarks = [*self.remarks, f"The rate of the same failure also changes at {place}, from {counts}."]
        return further

    def example(self, near: int) -> ExampleHit | None:
        """A hit as near to that point as possible."""
        for point in sorted(self.evidence, key=lambda point: abs(point - near)):
            for attempt, _ in self.evidence[point]:
                for hit in self.symptom.hits_in(attempt):
                    job = self.symptom.case, self.history.side(point)
                    return ExampleHit(hit.message, self.tester.attempt_id(job, attempt.number, hit.test))
        return None

    def status(self) -> str:
        search = self.search
        first, last = search.suspects()
        counts = " then ".join(f"{hits}/{runs}" for hits, runs in search.pooled(first, last))
        if not search.ends_differ:
            return f"measuring the ends: {counts}" if self.evidence else ""
        left = timedelta(seconds=round(search.cost_left() * self.tester.run_seconds))
        return f"suspects: {last - first + 1:,}; hits: {counts}; {left} left"

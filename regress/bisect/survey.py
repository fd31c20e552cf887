"""Measures both ends, and chooses the one case, inner test or metric that the bisect will follow."""

from collections.abc import Iterator

from msgspec.structs import replace

from regress.bisect.bench import Bench
from regress.bisect.history import History
from regress.bisect.subject import HIT_SHARE, Question, Sighting, Subject, clearly_placed, threshold_between
from regress.bisect.trail import Trail
from regress.errors import InputError, suggestion
from regress.isa.measures import trend_of
from regress.model import HITS, Case, Command, Job, Outcome, StaticCheck

PILOT_RUNS = (4, 8, 16, 32)  # At each end, until a threshold or the background of other failures is clear.
LIKELY = 0.55  # The chance of no change is above this until the bad end has hit more than the good one.
UNJUDGED_NAMED = 5


class Survey:
    def __init__(self, bench: Bench, history: History, question: Question, *, strict: bool) -> None:
        self._bench, self._history, self._question, self._strict = bench, history, question, strict
        ends = (0, history.size - 1)
        self._good, self._bad = ends[::-1] if question.find_fix else ends
        self._trails: dict[tuple[str, str], Trail] = {}
        self._cases: dict[str, Case] = {}

    def closest(self) -> Trail:
        """The subject that differs most surely, once `choose` has ended in any way."""
        if not self._trails:
            unnamed = Subject(next(iter(self._cases), ""))
            self._trails[unnamed.case, ""] = Trail(self._bench, self._history, unnamed, self._question)
        self._update()
        return min(self._trails.values(), key=_rank)

    def choose(self) -> Trail:
        """Runs until one subject differs between the ends, or none can."""
        if not (good := self._open(self._good)) or not (bad := self._open(self._bad)):
            return self.closest()
        self._cases = {case: job.request.case for case, job in bad.items() if case in good}
        if not self._cases:
            raise InputError("the two ends have no selected case in common; check -k, or use a suite of your own")
        self._top_up(dict.fromkeys(self._cases, 1))
        self._check_names()
        self._bench.status = lambda: self.closest().status() if self._trails else ""
        while True:
            self._discover()
            probes = {key: probe for key, trail in self._trails.items() if (probe := trail.search.next_probe())}
            # An inner test says more than its whole program, which therefore waits for them.
            waiting = {case for case, test in probes if test}
            ready = [t for (case, test), t in self._trails.items() if test or case not in waiting]
            if differing := [trail for trail in ready if trail.search.ends_differ]:
                return min(differing, key=lambda trail: (not trail.subject.test, _rank(trail)))
            wanted: dict[int, dict[str, int]] = {self._good: {}, self._bad: {}}
            # While any subject looks changed, the rest wait: most cases of a suite are sound.
            likely = {key: probe for key, probe in probes.items() if self._trails[key].search.belief.no_change < LIKELY}
            for (case, _), probe in (likely or probes).items():
                if probe.point in wanted:
                    wanted[probe.point][case] = max(probe.runs, wanted[probe.point].get(case, 0))
            if not any(wanted.values()):
                return self._unchanged(good, bad)
            for point, runs in wanted.items():
                self._run(point, runs)

    def _unchanged(self, good: dict[str, Job], bad: dict[str, Job]) -> Trail:
        """Says what "no change" does not cover, and what may explain it."""
        closest = self.closest()
        unjudged = [trail for trail in self._trails.values() if trail.broken_ends and trail is not closest]
        closest.remarks += [
            f"{trail.subject.name} could not be compared: {trail.excuses[trail.broken_ends[0]][0]}"
            for trail in unjudged[:UNJUDGED_NAMED]
        ]
        if unnamed := len(unjudged[UNJUDGED_NAMED:]) + len(good.keys() ^ bad.keys()):
            closest.remarks.append(f"Cases that could not be compared, beyond any named here: {unnamed:,}.")
        closest.remarks += list(self._others_that_hit(closest))[:UNJUDGED_NAMED]
        if all(good[case].code_digest and good[case].code_digest == bad[case].code_digest for case in self._cases):
            closest.remarks.append("Both ends gave the same machine code.")
        return closest

    def _others_that_hit(self, closest: Trail) -> Iterator[str]:
        """The user's case may be one that already hits at the good end."""
        for trail in self._trails.values():
            good, bad = (trail.search.counts[end] for end in (self._good, self._bad))
            if good[0] and trail is not closest and not (trail.broken_ends or trail.subject.threshold):
                yield "{} hits at the good end: {}/{}, and {}/{} at the bad.".format(trail.subject.name, *good, *bad)

    def _open(self, point: int) -> dict[str, Job]:
        return self._bench.open(self._history, point, None, strict=self._strict)

    def _run(self, point: int, runs: dict[str, int]) -> None:
        if runs:
            self._bench.run(runs, self._open(point))

    def _sightings(self, case: str, point: int) -> list[Sighting]:
        return self._bench.sightings(case, self._history.side(point))

    def _top_up(self, totals: dict[str, int]) -> None:
        for point in (self._good, self._bad):
            missing = {case: total - len(self._sightings(case, point)) for case, total in totals.items()}
            self._run(point, {case: runs for case, runs in missing.items() if runs > 0})

    def _check_names(self) -> None:
        """A name that no end knows is a typing slip, provided that the ends ran to their end."""
        sightings = [self._sightings(case, end)[0] for case in self._cases for end in (self._good, self._bad)]
        results = [result for sighting in sightings for result in sighting.results]
        if not any(all(r.outcome in (Outcome.PASS, Outcome.FAIL) for r in each.results) for each in sightings):
            return
        tests = {result.test for result in results if result.test}
        if (test := self._question.test) and test not in tests:
            raise InputError(f"--test {test}: neither end reports that test; {suggestion(test, tests)}")
        metrics = {name for result in results for name in result.metrics}
        if (metric := self._question.metric) and metric not in metrics:
            raise InputError(f"--metric {metric}: neither end reports that; {suggestion(metric, metrics)}")

    def _update(self) -> None:
        for trail in self._trails.values():
            trail.update(self._good)
            trail.update(self._bad)

    def _discover(self) -> None:
        """An inner test becomes a subject once it has hit; all of them count as rivals from the start."""
        rivals = sum(max(1, len(self._sightings(case, self._good)[0].by_test)) for case in self._cases)
        for case in self._cases.values():
            for test in self._tests_of(case.id):
                if (case.id, test) not in self._trails:
                    subject = self._subject(case, test, 1 if self._question.test else rivals)
                    self._trails[case.id, test] = Trail(self._bench, self._history, subject, self._question)
        self._update()

    def _tests_of(self, case: str) -> Iterator[str]:
        if self._question.test:
            yield self._question.test
            return
        results = [result for sighting in self._sightings(case, self._bad) for result in sighting.results]
        if metric := self._question.metric:
            yield from dict.fromkeys(result.test for result in results if metric in result.metrics) or [""]
        else:
            yield from dict.fromkeys(["", *(result.test for result in results if result.outcome in HITS)])

    def _subject(self, case: Case, test: str, rivals: int) -> Subject:
        deterministic = case.deterministic or self._question.deterministic
        plain = Subject(case.id, test, deterministic, rivals, self._question.signature)
        first = self._sightings(case.id, self._good)[0].counted(test)
        if self._question.metric:
            return self._with_threshold(plain, case, self._question.metric)
        if plain.signature:
            return self._with_background(plain)
        # A program that counts many trials may hit in every attempt, and then only its share can differ.
        if any(0 < result.hits < result.runs for result in first):
            return self._with_threshold(plain, case, HIT_SHARE)
        return plain

    def _with_threshold(self, subject: Subject, case: Case, metric: str) -> Subject:
        for runs in (1,) if subject.deterministic else PILOT_RUNS:
            self._top_up({case.id: runs})
            good, bad = (self._values(subject, metric, end, runs) for end in (self._good, self._bad))
            if not (good and bad) or clearly_placed(good, bad):
                break
        threshold = threshold_between(metric, good or bad or [0.0], bad or good or [0.0], _better(case, metric))
        used = {self._history.side(end): runs for end in (self._good, self._bad) if not subject.deterministic}
        return replace(subject, threshold=threshold, pilot_runs=used)

    def _values(self, subject: Subject, metric: str, end: int, runs: int) -> list[float]:
        values = (sighting.value(subject.test, metric) for sighting in self._sightings(subject.case, end)[:runs])
        return [value for value in values if value is not None]

    def _with_background(self, subject: Subject) -> Subject:
        for runs in (1,) if subject.deterministic else (1, *PILOT_RUNS[:2]):
            self._top_up({subject.case: runs})
            sightings = self._sightings(subject.case, self._good)[:runs]
            if any(subject.read(sighting) is False for sighting in sightings):
                return subject
        results = (result for sighting in sightings for result in sighting.counted(subject.test))
        background = tuple(sorted({result.signature for result in results if result.outcome in HITS}))
        return replace(subject, background=background)


def _rank(trail: Trail) -> tuple[bool, float]:
    return bool(trail.excuses), trail.search.belief.no_change


def _better(case: Case, metric: str) -> str | None:
    if metric == HIT_SHARE:
        return "lower"
    if isinstance(case.body, StaticCheck):
        return trend_of(metric).better
    declared = case.body.metrics.get(metric) if isinstance(case.body, Command) else None
    return declared.better if declared else None

"""Measures both ends, and chooses the one case, inner test or metric that the bisect will follow."""

from collections.abc import Iterator

from msgspec.structs import replace

from regress.bisect.bench import Bench
from regress.bisect.history import History
from regress.bisect.subject import (
    HIT_SHARE,
    Question,
    Sighting,
    Subject,
    clearly_placed,
    error_signature,
    mentions,
    threshold_between,
)
from regress.bisect.trail import MAX_BLANKS, Trail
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
        self._trails: dict[tuple[str, str, str], Trail] = {}  # By case, test, and what is followed.
        self._cases: dict[str, Case] = {}

    def closest(self) -> Trail:
        """The subject that differs most surely, once `choose` has ended in any way."""
        if not self._trails:
            unnamed = Subject(next(iter(self._cases), ""))
            self._trails[unnamed.case, "", "hits"] = Trail(self._bench, self._history, unnamed, self._question)
        self._update()
        return min(self._trails.values(), key=_rank)

    def choose(self) -> Trail:
        """Runs until one subject differs between the ends, or none can."""
        if not (good := self._open(self._good)) or not (bad := self._open(self._bad)):
            return self.closest()
        self._cases = {case: job.request.case for case, job in bad.items() if case in good}
        if not self._cases:
            raise InputError("the two ends have no selected case in common; check -k, or use a suite of your own")
        for end in (self._good, self._bad):
            self._run(end, {case: 1 for case in self._cases if not self._sightings(case, end)})
        self._check_names()
        self._bench.status = lambda: self.closest().status() if self._trails else ""
        # A named test is quickest alone. But it may fail only after other tests, so the whole program is tried next.
        if self._question.test and (trail := self._compare(alone=True)):
            return trail
        return self._compare(alone=False) or self._unchanged(good, bad)

    def _compare(self, *, alone: bool) -> Trail | None:
        self._trails.clear()
        while True:
            self._discover(alone)
            probes = {trail: probe for trail in self._trails.values() if (probe := trail.search.next_probe())}
            # An inner test says more than its whole program, which therefore waits for them.
            waiting = {trail.subject.case for trail in probes if trail.subject.test}
            ready = [t for t in self._trails.values() if t.subject.test or t.subject.case not in waiting]
            if differing := [trail for trail in ready if trail.search.ends_differ]:
                return min(differing, key=lambda trail: (not trail.subject.test, _rank(trail)))
            if not probes:
                return None
            # While any subject looks changed, the rest wait: most cases of a suite are sound.
            likely = {trail: probe for trail, probe in probes.items() if trail.search.belief.no_change < LIKELY}
            for end in (self._good, self._bad):
                runs: dict[str, int] = {}
                for trail, probe in (likely or probes).items():
                    if probe.point == end:
                        runs[trail.subject.case] = max(probe.runs, runs.get(trail.subject.case, 0))
                self._run(end, runs, next(iter(probes)).subject.test_filter)
            if not any(probe.point in (self._good, self._bad) for probe in (likely or probes).values()):
                return None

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
            if (
                good[0]
                and trail is not closest
                and not (trail.broken_ends or trail.subject.threshold or trail.subject.error)
            ):
                yield "{} hits at the good end: {}/{}, and {}/{} at the bad.".format(trail.subject.name, *good, *bad)

    def _open(self, point: int) -> dict[str, Job]:
        return self._bench.open(self._history, point, None, strict=self._strict)

    def _run(self, point: int, runs: dict[str, int], tests: tuple[str, ...] = ()) -> None:
        if runs:
            self._bench.run(runs, self._open(point), tests)

    def _sightings(self, case: str, point: int) -> list[Sighting]:
        return self._bench.sightings(case, self._history.side(point))

    def _pilot(self, subject: Subject, end: int, runs: int) -> list[Sighting]:
        """The subject's first attempts at that end. There are fewer if the program ignores the test filter."""
        limit = len(self._sightings(subject.case, end)) + runs + MAX_BLANKS
        while True:
            sightings = self._sightings(subject.case, end)
            own = list(filter(subject.applies_to, sightings))[:runs]
            if len(own) == runs or len(sightings) >= limit:
                return own
            self._run(end, {subject.case: runs - len(own)}, subject.test_filter)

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

    def _discover(self, alone: bool) -> None:
        """An inner test becomes a subject once it has hit; all of them count as rivals from the start."""
        if self._question.test:
            rivals = 2 if alone else 1  # The test in its whole program is the rival of the test alone.
        else:
            rivals = sum(max(1, len(self._sightings(case, self._good)[0].by_test)) for case in self._cases)
        for case in self._cases.values():
            deterministic = case.deterministic or self._question.deterministic
            plain = Subject(case.id, "", deterministic, rivals, self._question.signature, alone=alone)
            for test in self._tests_of(case.id):
                if (case.id, test, "hits") not in self._trails:
                    subject = self._subject(case, replace(plain, test=test))
                    self._trails[case.id, test, "hits"] = Trail(self._bench, self._history, subject, self._question)
            for test, error in self._errors_of(case.id):
                if (case.id, test, "error") not in self._trails:
                    subject = replace(plain, test=test, error=error, rivals=rivals + 1)
                    self._trails[case.id, test, "error"] = Trail(self._bench, self._history, subject, self._question)
        self._update()

    def _errors_of(self, case: str) -> Iterator[tuple[str, str]]:
        """Code that cannot run at the bad end has changed, if it runs at the good end on the same machine."""
        asked = self._question.test
        for sighting in self._sightings(case, self._bad):
            for result in sighting.results:
                is_wanted = (not asked or result.test in ("", asked)) and mentions(result, self._question.signature)
                if is_wanted and (error := error_signature(result)):
                    yield asked or result.test, error

    def _tests_of(self, case: str) -> Iterator[str]:
        if self._question.test:
            yield self._question.test
            return
        results = [result for sighting in self._sightings(case, self._bad) for result in sighting.results]
        if metric := self._question.metric:
            yield from dict.fromkeys(result.test for result in results if metric in result.metrics) or [""]
        else:
            yield from dict.fromkeys(["", *(result.test for result in results if result.outcome in HITS)])

    def _subject(self, case: Case, plain: Subject) -> Subject:
        if self._question.metric:
            return self._with_threshold(plain, case, self._question.metric)
        if plain.signature:
            return self._with_background(plain)
        # A program that counts many trials may hit in every attempt, and then only its share can differ.
        first = self._sightings(case.id, self._good)[0].counted(plain.test)
        if any(0 < result.hits < result.runs for result in first):
            return self._with_threshold(plain, case, HIT_SHARE)
        return plain

    def _with_threshold(self, subject: Subject, case: Case, metric: str) -> Subject:
        for runs in (1,) if subject.deterministic else PILOT_RUNS:
            pilots = {end: self._pilot(subject, end, runs) for end in (self._good, self._bad)}
            good, bad = (_values(pilot, subject.test, metric) for pilot in pilots.values())
            if not (good and bad) or clearly_placed(good, bad):
                break
        threshold = threshold_between(metric, good or bad or [0.0], bad or good or [0.0], _better(case, metric))
        used = {self._history.side(end): pilot[-1].number + 1 for end, pilot in pilots.items() if pilot}
        return replace(subject, threshold=threshold, pilot_runs={} if subject.deterministic else used)

    def _with_background(self, subject: Subject) -> Subject:
        for runs in (1,) if subject.deterministic else (1, *PILOT_RUNS[:2]):
            sightings = self._pilot(subject, self._good, runs)
            if not sightings or any(subject.read(sighting) is False for sighting in sightings):
                return subject
        results = (result for sighting in sightings for result in sighting.counted(subject.test))
        background = tuple(sorted({result.signature for result in results if result.outcome in HITS}))
        return replace(subject, background=background)


def _values(sightings: list[Sighting], test: str, metric: str) -> list[float]:
    return [value for sighting in sightings if (value := sighting.value(test, metric)) is not None]


def _rank(trail: Trail) -> tuple[bool, bool, bool, float]:
    """An error that both ends have is no answer: it must not stand for "no change"."""
    is_error = bool(trail.subject.error)
    return is_error and not trail.search.ends_differ, bool(trail.excuses), is_error, trail.search.belief.no_change


def _better(case: Case, metric: str) -> str | None:
    if metric == HIT_SHARE:
        return "lower"
    if isinstance(case.body, StaticCheck):
        return trend_of(metric).better
    declared = case.body.metrics.get(metric) if isinstance(case.body, Command) else None
    return declared.better if declared else None

"""Adds attempts up, as far as they may be.

Jobs of kernel cases are pooled where their definition, artifact, toolchain, runner and device model agree,
with each simulator seed counted once. Any other job stands alone.
"""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from itertools import pairwise
from typing import Any, Literal

import msgspec
from sqlalchemy import select

from regress.db.schema import attempts
from regress.flaky.fisher import Count
from regress.flaky.intervals import Rate, rate_of
from regress.history.catalog import Catalog, StoredJob
from regress.model import COUNTED, Outcome, Result, Tally, Verdict
from regress.rates.evidence import MAX_FINDINGS, Spread
from regress.rates.expectations import excuses, known_failures

KEPT_OUTCOMES = 240  # The latest, in order: about what a page can draw in two lines.
KEPT_HITS = 5

# Plain SQL, as this is the one loop that sees every attempt.
_ATTEMPTS = (
    "SELECT id, number, test, outcome, runs, hits, seed, device_id, finished, signature, metrics "
    "FROM attempts WHERE job_id = ? ORDER BY number, position"
)
_OUTCOMES = {outcome.value: outcome for outcome in Outcome}
Obstacle = Literal["no build", "skipped", "no answer"]
_Row = tuple[int, int, str, str, int, int, int, int, float, str, str | None]


class Sighting(msgspec.Struct):
    """The results with one signature or, for those that count in no rate, with one outcome."""

    outcome: Outcome
    signature: str
    first: float
    last: float
    attempt: int  # The latest, whose log is the likeliest to be unpruned.
    count: int = 0


class Sample(Tally):
    """The attempts of a case, or of a test inside it, that make one rate."""

    def __init__(self, test: str, model: str) -> None:
        super().__init__()
        self.test = test
        self.model = model
        self.jobs: list[StoredJob] = []
        self._counts_before: list[Count] = []  # As they stood when each job began.
        self.first, self.last = math.inf, -math.inf
        self.latest_attempt = 0
        self.sequence: deque[str] = deque(maxlen=KEPT_OUTCOMES)
        self.hit_ids: list[int] = []
        self.sightings: dict[str, Sighting] = {}
        self.by_device: dict[int, list[int]] = {}  # Hits and runs.
        self.metrics: defaultdict[str, Spread] = defaultdict(Spread)
        self.implied = True  # It is the case's own row, and the tests inside accounted for everything.

    @property
    def job(self) -> StoredJob:
        return self.jobs[-1]

    @property
    def rate(self) -> Rate:
        """Runs stop when they have seen enough, and users run again when they have not."""
        return rate_of(self.hits, self.runs, fixed=False)

    @property
    def obstacle(self) -> Obstacle | None:
        """Why nothing was counted, if nothing was."""
        if self.runs:
            return None
        if Outcome.BUILD_ERROR in self.outcomes:
            return "no build"
        return "skipped" if self.verdict is Verdict.SKIP else "no answer"

    @property
    def signatures(self) -> list[Sighting]:
        return [each for each in self.sightings.values() if each.outcome in COUNTED]

    @property
    def by_job(self) -> Iterator[tuple[StoredJob, Count]]:
        """What each job added."""
        counts = pairwise([*self._counts_before, (self.hits, self.runs)])
        for job, (before, after) in zip(self.jobs, counts, strict=True):
            yield job, (after[0] - before[0], after[1] - before[1])

    def enter(self, job: StoredJob) -> None:
        if not self.jobs or self.job is not job:
            self.jobs.append(job)
            self._counts_before.append((self.hits, self.runs))

    def count(self, row: _Row) -> None:
        attempt, _, _, outcome, runs, hits, _, device, finished, signature, metrics = row
        self.runs += runs
        self.outcomes[_OUTCOMES[outcome]] += 1
        self.sequence.append(outcome)
        if finished < self.first:
            self.first = finished
        if finished > self.last:
            self.last = finished
        if attempt:
            self.latest_attempt, self.implied = attempt, False
        if runs:
            counts = self.by_device.get(device) or self.by_device.setdefault(device, [0, 0])
            counts[0] += hits
            counts[1] += runs
        if outcome != "pass":
            self._sight(attempt, _OUTCOMES[outcome], hits, signature, finished)
        if metrics:
            for name, value in msgspec.json.decode(metrics).items():
                if value is not None:
                    self.metrics[name].add(value)

    def _sight(self, attempt: int, outcome: Outcome, hits: int, signature: str, finished: float) -> None:
        if hits:
            self.hits += hits
            self.hit_ids = [*self.hit_ids[1 - KEPT_HITS :], attempt]
        key = (hits and signature) or outcome.value
        if key not in self.sightings and len(self.sightings) >= MAX_FINDINGS:
            key = f"{outcome}: other signatures"
        seen = self.sightings.setdefault(key, Sighting(outcome, key, finished, finished, attempt))
        seen.count += 1
        seen.first = min(seen.first, finished)
        if finished >= seen.last:
            seen.last, seen.attempt = finished, attempt


def is_excused(catalog: Catalog, sample: Sample) -> bool:
    """Whether it hit, and `xfail` covers every signature."""
    known = known_failures(catalog.definition(sample.job.definition), sample.job.toolchain) if sample.hits else []
    hits = (_hit(catalog, seen) for seen in sample.signatures)
    return bool(known) and all(any(excuses(each, hit) for each in known) for hit in hits)


def _hit(catalog: Catalog, seen: Sighting) -> Result:
    message = catalog.connection.execute(select(attempts.c.message).where(attempts.c.id == seen.attempt)).scalar_one()
    return Result(seen.outcome, message=message, signature=seen.signature)


def samples_of(catalog: Catalog, case: str) -> Iterator[Sample]:
    pools: defaultdict[object, list[StoredJob]] = defaultdict(list)
    for job in catalog.jobs[case]:
        # The simulator is part of regress, so another version of regress is another runner.
        pools[(job.pool, job.simulated and job.run.version, job.aside) if job.pool else job.id].append(job)
    for jobs in pools.values():
        yield from _pooled(catalog, jobs)


def _pooled(catalog: Catalog, jobs: list[StoredJob]) -> Iterator[Sample]:
    samples: dict[tuple[str, str], Sample] = {}
    seeds: set[tuple[Any, ...]] | None = set() if jobs[0].simulated and jobs[1:] else None
    for job in jobs:
        sample, place = None, None
        for row in _results(catalog, job):
            if sample is None or place != (row[2], row[7]):
                place, key = (row[2], row[7]), (row[2], catalog.devices[row[7]].model)
                sample = samples.get(key) or samples.setdefault(key, Sample(*key))
                sample.enter(job)
            if seeds is not None:
                # A seed whose first try ended in an error is still owed its one count.
                if (seed := (row[6], row[4] > 0, key)) in seeds:
                    continue
                seeds.add(seed)
            sample.count(row)
    yield from samples.values()


def _results(catalog: Catalog, job: StoredJob) -> Iterator[_Row]:
    """As `Attempt.leftover` has it, the case itself passes where inner tests account for everything."""
    owed: _Row | None = None
    accounted = None
    for row in catalog.cursor.execute(_ATTEMPTS, (job.id,)):
        if owed and owed[1] != row[1]:
            yield owed
            owed = None
        if not row[2]:
            owed, accounted = None, row[1]
        elif row[4] and not owed and accounted != row[1]:
            owed = (0, row[1], "", "pass", 1, 0, row[6], row[7], row[8], "", None)
        yield row
    if owed:
        yield owed

"""Sums stored attempts into samples, each of which has one hit rate.

Jobs of kernel cases are pooled where their definition, artifact, toolchain, runner and device model agree,
and each simulator seed is counted once. Any other job is a sample of its own.
"""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from datetime import date
from functools import lru_cache
from itertools import islice, pairwise
from typing import Any, Literal

import msgspec
from sqlalchemy import select

from regress.db.schema import attempts
from regress.flaky.fisher import Count
from regress.flaky.intervals import Rate, rate_of_trials
from regress.history.catalog import Catalog, StoredJob
from regress.model import COUNTED, HITS, Outcome, Result, Tally, Verdict
from regress.rates.evidence import MAX_SIGNATURES, MetricRange
from regress.rates.expectations import excuses, has_expired, known_failures

KEPT_OUTCOMES = 240  # A page can draw about this many of the latest outcomes in two lines.
KEPT_HITS = 5
_CASES_AT_ONCE = 32  # Neighbouring cases share pages of the file, so reading them together is faster.
_ROWS_AT_ONCE = 10_000  # One job may have millions of attempts.

# These two queries are raw SQL for speed, because they read every attempt.
_ATTEMPTS = (
    "SELECT id, number, test, outcome, runs, hits, seed, device_id, finished, signature, metrics, "
    "tests IS NOT NULL "
    "FROM attempts WHERE job_id = ? ORDER BY number, position"
)
# Most jobs are a few passes. SQLite sums those in half the time that it takes to return their rows.
_PLAIN_PASSES = (
    "SELECT min(outcome = 'pass' AND test = '' AND runs = 1 AND tests IS NULL), min(finished), max(finished), "
    "max(id), group_concat(device_id), group_concat(metrics) FROM attempts WHERE job_id = :job "
    f"AND (SELECT max(number) FROM attempts WHERE job_id = :job) < {_ROWS_AT_ONCE}"
)
_Place = tuple[str, str, bool]  # An inner test, a model of device, and whether the tests were filtered.
NotRunReason = Literal["no build", "skipped", "no answer"]
_ID, _NUMBER, _TEST, _OUTCOME, _RUNS, _HITS, _SEED, _DEVICE, _FINISHED, _SIGNATURE, _METRICS, _FILTERED = range(12)
_Row = tuple[Any, ...]


class SignatureCount(msgspec.Struct):
    """Counts the hits with one signature, or the skips, errors or build errors of a sample."""

    outcome: Outcome
    signature: str
    first: float
    last: float
    attempt: int  # The latest attempt, because its log is the least likely to have been pruned.
    count: int = 0


class _Passes(msgspec.Struct):
    """A job whose attempts all passed, on one model of device."""

    model: str
    first: float
    last: float
    attempt: int
    devices: Counter[int]
    metrics: str | None


class Sample(Tally):
    """The attempts of a case, or of a test inside it, that make one rate."""

    def __init__(self, job: StoredJob, test: str, model: str, filtered: bool) -> None:
        super().__init__()
        self.test = test
        self.model = model
        self.filtered = filtered
        self.job = job  # The latest of `jobs`.
        self.jobs: list[StoredJob] = []
        self._counts_before: list[Count] = []  # The hits and runs before each job was added.
        self.first, self.last = math.inf, -math.inf
        self.latest_attempt = 0
        self.sequence: list[str] = []
        self.hit_ids: list[int] = []
        self.signature_counts: dict[str, SignatureCount] = {}
        self.by_device: defaultdict[int, list[int]] = defaultdict(lambda: [0, 0])  # Attempts that hit, and all.
        self.metrics: defaultdict[str, MetricRange] = defaultdict(MetricRange)

    @property
    def implied(self) -> bool:
        """Whether this is the case's own row, and its inner tests account for every result."""
        return not self.latest_attempt

    @property
    def rate(self) -> Rate:
        """The interval is anytime-valid, because users decide from the results whether to run again."""
        return rate_of_trials(self.hits, self.runs, self.independent_count[1], fixed=False)

    @property
    def independent_count(self) -> Count:
        """The hits and runs to test for a change. Trials inside one process are not independent, so it counts once."""
        if self.job.pool:
            return self.hits, self.runs
        hits = sum(self.outcomes[outcome] for outcome in HITS)
        return hits, hits + self.outcomes[Outcome.PASS]

    @property
    def not_run(self) -> NotRunReason | None:
        """Why nothing was counted, if nothing was."""
        if self.runs:
            return None
        if Outcome.BUILD_ERROR in self.outcomes:
            return "no build"
        return "skipped" if self.verdict is Verdict.SKIP else "no answer"

    @property
    def signatures(self) -> list[SignatureCount]:
        return [each for each in self.signature_counts.values() if each.outcome in COUNTED]

    @property
    def by_run(self) -> list["Sample"]:
        """A sample for each job, with its counts and its start time. The last one also has the latest hit."""
        if len(self.jobs) < 2:
            return [self]
        parts = [Sample(job, self.test, self.model, self.filtered) for job in self.jobs]
        counts = pairwise([*self._counts_before, (self.hits, self.runs)])
        for part, (before, after) in zip(parts, counts, strict=True):
            part.hits, part.runs = after[0] - before[0], after[1] - before[1]
            part.first = part.last = part.job.run.started
        parts[-1].hit_ids = self.hit_ids[-1:] if parts[-1].hits else []
        return parts

    def count(self, job: StoredJob, rows: list[_Row]) -> None:
        """Sums the rows column by column, which is several times faster than row by row."""
        ids, _, _, outcomes, runs, hits, _, devices, times, _, metrics, _ = zip(*rows, strict=True)
        self._extend(job, outcomes, sum(runs), min(times), max(times), max(ids))
        for device, hit, run in zip(devices, hits, runs, strict=True):
            counts = self.by_device[device]
            counts[0] += min(hit, 1)
            counts[1] += min(run, 1)
        for row in rows:
            if row[_OUTCOME] != "pass":
                self._count_non_pass(row[_ID], Outcome(row[_OUTCOME]), row[_HITS], row[_SIGNATURE], row[_FINISHED])
        self._measure(",".join(filter(None, metrics)))

    def count_passes(self, job: StoredJob, passes: _Passes) -> None:
        runs = passes.devices.total()
        self._extend(job, ["pass"] * runs, runs, passes.first, passes.last, passes.attempt)
        for device, count in passes.devices.items():
            self.by_device[device][1] += count
        self._measure(passes.metrics)

    def _extend(
        self, job: StoredJob, outcomes: Sequence[str], runs: int, first: float, last: float, attempt: int
    ) -> None:
        if not self.jobs or self.jobs[-1] is not job:
            self.jobs.append(job)
            self._counts_before.append((self.hits, self.runs))
        self.job = job
        self.runs += runs
        self.sequence += outcomes
        del self.sequence[:-KEPT_OUTCOMES]
        self.first, self.last = min(self.first, first), max(self.last, last)
        self.latest_attempt = attempt or self.latest_attempt
        if passes := outcomes.count("pass"):
            self.outcomes[Outcome.PASS] = self.outcomes.get(Outcome.PASS, 0) + passes

    def _measure(self, objects: str | None) -> None:
        """`objects` are JSON, joined by commas."""
        for metrics in msgspec.json.decode(f"[{objects}]") if objects else ():
            for name, value in metrics.items():
                if value is not None:
                    self.metrics[name].add(value)

    def _count_non_pass(self, attempt: int, outcome: Outcome, hits: int, signature: str, finished: float) -> None:
        self.outcomes[outcome] += 1
        if hits:
            self.hits += hits
            self.hit_ids = [*self.hit_ids[1 - KEPT_HITS :], attempt]
        key = (hits and signature) or outcome.value
        if key not in self.signature_counts and len(self.signature_counts) >= MAX_SIGNATURES:
            key = f"{outcome}: other signatures"
        seen = self.signature_counts.setdefault(key, SignatureCount(outcome, key, finished, finished, attempt))
        seen.count += 1
        seen.first = min(seen.first, finished)
        if finished >= seen.last:
            seen.last, seen.attempt = finished, attempt


def is_excused(catalog: Catalog, sample: Sample) -> bool:
    """Whether the sample has hits, and `xfail` entries that were in force on its day cover every signature."""
    if not sample.hits:
        return False
    day, case = date.fromtimestamp(sample.job.run.started), catalog.definition(sample.job.definition)
    known = [each for each in known_failures(case, sample.job.toolchain, sample.test) if not has_expired(each, day)]
    hits = (stored_hit(catalog, seen.attempt) for seen in sample.signatures)
    return bool(known) and all(any(excuses(each, hit) for each in known) for hit in hits)


def stored_hit(catalog: Catalog, attempt: int) -> Result:
    query = select(*attempts.c["outcome", "message", "signature"]).where(attempts.c.id == attempt)
    outcome, message, signature = catalog.connection.execute(query).one()
    return Result(Outcome(outcome), message=message, signature=signature)


def samples_by_case(catalog: Catalog, cases: list[str]) -> Iterator[tuple[str, Iterator[Sample]]]:
    for start in range(0, len(cases), _CASES_AT_ONCE):
        batch = cases[start : start + _CASES_AT_ONCE]
        jobs = sorted(job.id for case in batch for job in catalog.jobs[case])
        plain = {job: passes for job in jobs if (passes := _plain_passes(catalog, job))}
        yield from ((case, _samples_of(catalog, case, plain)) for case in batch)


def _samples_of(catalog: Catalog, case: str, plain: dict[int, _Passes]) -> Iterator[Sample]:
    pools: defaultdict[object, list[StoredJob]] = defaultdict(list)
    for job in catalog.jobs[case]:
        # The simulator is part of regress, so another version of regress is another runner.
        pool = job.pool, job.simulated and job.run.version, job.simulator_model, job.is_step and job.side
        pools[pool if job.pool else job.id].append(job)
    for jobs in pools.values():
        yield from _pooled(catalog, jobs, plain)


def _pooled(catalog: Catalog, jobs: list[StoredJob], plain: dict[int, _Passes]) -> Iterable[Sample]:
    samples: dict[_Place, Sample] = {}
    seen: set[object] = set()

    def sample_at(place: _Place, job: StoredJob) -> Sample:
        return samples.get(place) or samples.setdefault(place, Sample(job, *place))

    for job in jobs:
        may_repeat_seeds = job.simulated and len(jobs) > 1
        if not may_repeat_seeds and (passes := plain.get(job.id)):
            sample_at(("", passes.model, False), job).count_passes(job, passes)
            continue
        stored: Iterator[_Row] = catalog.cursor.execute(_ATTEMPTS, (job.id,))
        if may_repeat_seeds:
            stored = _with_new_seeds(stored, seen)
            for sample in samples.values():  # Repeated seeds add no counts, but show that this kernel is in use.
                sample.job, sample.last = job, max(sample.last, job.run.started)
        results = stored if job.pool else _with_own_results(stored)
        while batch := list(islice(results, _ROWS_AT_ONCE)):
            for place, rows in _by_place(catalog, batch).items():
                sample_at(place, job).count(job, rows)
    return samples.values()


def _plain_passes(catalog: Catalog, job: int) -> _Passes | None:
    catalog.cursor.execute(_PLAIN_PASSES, {"job": job})
    [(plain, first, last, attempt, devices, metrics)] = catalog.cursor.fetchall()
    if not plain:
        return None
    counts = _counted_ids(devices)
    models = {catalog.models[device] for device in counts}
    return _Passes(models.pop(), first, last, attempt, counts, metrics) if len(models) == 1 else None


@lru_cache(maxsize=256)
def _counted_ids(ids: str) -> Counter[int]:
    return Counter(map(int, ids.split(",")))


def _by_place(catalog: Catalog, batch: list[_Row]) -> dict[_Place, list[_Row]]:
    places: defaultdict[_Place, list[_Row]] = defaultdict(list)
    models = catalog.models
    for row in batch:
        places[row[_TEST], models[row[_DEVICE]], bool(row[_FILTERED])].append(row)
    return places


def _with_new_seeds(rows: Iterator[_Row], seen: set[object]) -> Iterator[_Row]:
    for row in rows:
        # A seed whose first try ended in an error has not been counted yet.
        if (seed := (row[_SEED], row[_TEST], row[_RUNS] > 0)) not in seen:
            seen.add(seed)
            yield row


def _with_own_results(rows: Iterator[_Row]) -> Iterator[_Row]:
    """Adds a pass for the case itself to each attempt whose inner tests account for everything."""
    implied_pass: _Row | None = None
    accounted = None
    for row in rows:
        if implied_pass and implied_pass[_NUMBER] != row[_NUMBER]:
            yield implied_pass
            implied_pass = None
        if not row[_TEST]:
            implied_pass, accounted = None, row[_NUMBER]
        elif row[_RUNS] and not implied_pass and accounted != row[_NUMBER]:
            implied_pass = (0, row[_NUMBER], "", "pass", 1, 0, *row[_SEED:_SIGNATURE], "", None, row[_FILTERED])
        yield row
    if implied_pass:
        yield implied_pass

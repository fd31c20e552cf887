"""Hits and runs of single tests, job by job. It reads far less than the samples of a whole case do."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterable
from typing import NamedTuple

import msgspec

from regress.flaky.fisher import Count
from regress.gate.summary import CANDIDATE
from regress.history.catalog import Catalog, StoredJob

_COUNTS = (
    "SELECT test, device_id, tests IS NOT NULL, signature, sum(hits > 0), count(*), max(id) FROM attempts "
    "WHERE job_id = ? AND runs > 0 AND test IN (SELECT value FROM json_each(?)) GROUP BY 1, 2, 3, 4"
)
_ATTEMPTS = "SELECT count(DISTINCT number) FROM attempts WHERE job_id = ? AND runs > 0"
_TESTS_THAT_HIT = "SELECT DISTINCT test FROM attempts WHERE job_id = ? AND hits > 0"


class Experiment(NamedTuple):
    """Counts are compared only where all of these are equal."""

    test: str
    runner: str
    simulated: bool
    model: str
    filtered: bool


class JobCounts:
    def __init__(self, job: StoredJob) -> None:
        self.job = job
        self.runs = 0
        self.hits: Counter[str] = Counter()  # By signature.
        self.attempts: dict[str, int] = {}  # The id of the latest hit with each signature.

    @property
    def count(self) -> Count:
        return self.hits.total(), self.runs


def counts_of(catalog: Catalog, jobs: Iterable[StoredJob], tests: Collection[str]) -> dict[Experiment, list[JobCounts]]:
    """Each list is in the order of `jobs`. A process that counts trials of its own is one run."""
    found: defaultdict[Experiment, dict[int, JobCounts]] = defaultdict(dict)
    names = msgspec.json.encode(list(tests)).decode()
    for job in jobs:
        rows = catalog.cursor.execute(_COUNTS, (job.id, names)).fetchall()
        for test, device, filtered, signature, hits, runs, attempt in rows:
            key = Experiment(test, job.runner, job.simulated, catalog.models[device], bool(filtered) or job.filtered)
            counts = found[key].setdefault(job.id, JobCounts(job))
            counts.runs += runs
            if hits:
                counts.hits[signature] += hits
                counts.attempts[signature] = attempt
        if "" in tests and job.pool is None:
            _count_passes_of_the_case(catalog, job, found)
    return {key: list(by_job.values()) for key, by_job in found.items()}


def _count_passes_of_the_case(catalog: Catalog, job: StoredJob, found: dict[Experiment, dict[int, JobCounts]]) -> None:
    """A case whose inner tests account for everything has no result of its own, and that is a pass."""
    [(attempts,)] = catalog.cursor.execute(_ATTEMPTS, (job.id,)).fetchall()
    own = [by_job[job.id] for key, by_job in found.items() if not key.test and job.id in by_job]
    if len(own) == 1:
        own[0].runs = attempts
    elif attempts and not own:
        [(device,)] = catalog.cursor.execute(
            "SELECT min(device_id) FROM attempts WHERE job_id = ?", (job.id,)
        ).fetchall()
        key = Experiment("", job.runner, job.simulated, catalog.models[device], job.filtered)
        found[key].setdefault(job.id, JobCounts(job)).runs = attempts


def tests_that_hit(catalog: Catalog, jobs: Iterable[StoredJob]) -> set[str]:
    return {test for job in jobs for (test,) in catalog.cursor.execute(_TESTS_THAT_HIT, (job.id,)).fetchall()}


def jobs_of_runs(catalog: Catalog, runs: Collection[int]) -> list[tuple[str, StoredJob]]:
    jobs = ((case, job) for case, jobs in catalog.jobs.items() for job in jobs)
    return [(case, job) for case, job in jobs if job.run.id in runs and not job.is_step]


def jobs_before(catalog: Catalog, case: str, job: StoredJob, runs: Collection[int]) -> list[StoredJob]:
    """The jobs that `job` is compared with, oldest first. `runs` are those of the same night.

    A toolchain that has run beside this one has a history of its own, and so has its line of nightlies. Those stand in
    only if this toolchain has no history.
    """
    jobs = catalog.jobs[case]
    earlier = [
        each
        for each in jobs
        if each.run.id not in runs
        and each.run.started <= job.run.started
        and each.races == job.races
        and (job.simulator_model is None or each.simulator_model in (None, job.simulator_model))
        and not (each.is_step or each.run.kind == "bisect" or each.side == CANDIDATE)
    ]
    together = {*runs, *(each.run.id for each in earlier if each.column is job.column)}
    others = [each.column for each in jobs if each.run.id in together and each.column is not job.column]
    other_ranks, other_lines = {each.rank for each in others}, {each.family for each in others} - {job.column.family}
    own = [each for each in earlier if each.column.rank not in other_ranks and each.column.family not in other_lines]
    return own or earlier

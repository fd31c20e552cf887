"""`--only-new`: which tests ran in the run before, and did not run tonight?"""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence

from regress.history.catalog import Catalog, StoredJob
from regress.history.counts import jobs_before, jobs_of_runs
from regress.model import COUNTED, JobKey, Outcome
from regress.rates.summary import StoppedTest

_OUTCOMES = "SELECT test, outcome, min(message) FROM attempts WHERE job_id = ? GROUP BY 1, 2"

_Results = dict[str, dict[Outcome, str]]  # For each test, a message of each outcome that it had.


def stopped_tests(catalog: Catalog, runs: Collection[int]) -> list[StoppedTest]:
    tonight: defaultdict[JobKey, list[StoredJob]] = defaultdict(list)
    for case, job in jobs_of_runs(catalog, runs):
        tonight[case, job.side].append(job)  # Each of googletest's shards has some of one case's tests.
    return [
        StoppedTest(case, test, jobs[0].toolchain.name, skipped=reason is not None, reason=reason or "")
        for (case, _), jobs in tonight.items()
        for test, reason in _stopped(
            _results_before(catalog, case, jobs[0], runs), _results(catalog, jobs), is_filtered=jobs[0].filtered
        )
    ]


def _stopped(before: _Results, now: _Results, *, is_filtered: bool) -> Iterator[tuple[str, str | None]]:
    """Each test with the reason for its skip, or with None if it is missing. Errors have their own report."""
    ran_before = [test for test, outcomes in before.items() if outcomes.keys() & COUNTED]
    skipped = {test: outcomes[Outcome.SKIP] for test, outcomes in now.items() if outcomes.keys() == {Outcome.SKIP}}
    if ran_before and now.keys() == {""} == skipped.keys():
        yield "", skipped[""]
        return
    # Some logs name only the tests that fail. One that is missing from those may have passed.
    names_passes = any(test and Outcome.PASS in outcomes for test, outcomes in before.items())
    expects_all = names_passes and not is_filtered and _has_answer(now)
    for test in filter(None, ran_before):
        if test in skipped or (expects_all and test not in now):
            yield test, skipped.get(test)


def _results_before(catalog: Catalog, case: str, job: StoredJob, runs: Collection[int]) -> _Results:
    for earlier in reversed(jobs_before(catalog, case, job, runs)):
        if earlier.filtered == job.filtered and _has_answer(results := _results(catalog, [earlier])):
            return results
    return {}


def _has_answer(results: _Results) -> bool:
    return any(outcomes.keys() & {*COUNTED, Outcome.SKIP} for outcomes in results.values())


def _results(catalog: Catalog, jobs: Sequence[StoredJob]) -> _Results:
    results: _Results = {}
    for job in jobs:
        for test, outcome, message in catalog.cursor.execute(_OUTCOMES, (job.id,)).fetchall():
            results.setdefault(test, {})[Outcome(outcome)] = message.partition("\n")[0]
    return results

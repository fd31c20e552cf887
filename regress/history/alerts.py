"""`--only-new`: which hits of one night's runs does the database not know yet?"""

from collections import Counter
from collections.abc import Collection, Iterator
from typing import NamedTuple

from regress.flaky.fisher import Count, chance_of_excess, total
from regress.flaky.signatures import without_assertions
from regress.history.catalog import Catalog, StoredJob, commit_range
from regress.history.changes import change_points
from regress.history.counts import JobCounts, counts_of, jobs_before, jobs_of_runs, tests_that_hit
from regress.history.samples import stored_hit
from regress.model import JobKey, KnownFailure
from regress.rates.expectations import excuses, has_expired, known_failures
from regress.rates.summary import Alert, AlertKind

FALSE_ALARMS = 0.02  # The most that the chance can be, on one night, of calling any steady flake's rate higher.
_HITS_TO_JUDGE_SIGNATURES = 10
_BUILD_ERROR = "SELECT id, message FROM attempts WHERE job_id = ? AND number = 0 AND outcome = 'build_error'"
_GRAVEST_ERROR = (
    "SELECT id, message, machine_fault FROM attempts WHERE job_id = ? AND outcome = 'error' "
    "ORDER BY machine_fault DESC LIMIT 1"
)
_ANY_ATTEMPT = "SELECT 1 FROM attempts WHERE job_id = ? LIMIT 1"


class _Comparison(NamedTuple):
    case: str
    test: str
    now: JobCounts
    earlier: list[JobCounts]  # Since the rate last changed.

    @property
    def before(self) -> Count:
        return total([each.count for each in self.earlier])


def find_alerts(catalog: Catalog, runs: Collection[int], shards: int = 1) -> dict[tuple[JobKey, str], Alert | None]:
    """An alert, or None for hits that are known, by job and test. `shards` share the chance of a false alarm."""
    tonight = jobs_of_runs(catalog, runs)
    comparisons = [each for case, job in tonight for each in _comparisons(catalog, case, job, runs)]
    tested = sum(bool(each.before[0] or _entries(catalog, each)) for each in comparisons)
    alpha = FALSE_ALARMS / shards / max(1, tested)
    alerts: dict[tuple[JobKey, str], Alert | None] = {
        ((case, job.side), ""): alert for case, job in tonight if (alert := _build_alert(catalog, case, job))
    }
    for each in comparisons:
        if each.now.hits:
            key = (each.case, each.now.job.side), each.test
            alerts[key] = alerts.get(key) or _alert(catalog, each, alpha)
    return alerts


def unanswered(catalog: Catalog, runs: Collection[int]) -> Iterator[Alert]:
    """The jobs that gave no whole answer. A run's own report says so, but that of a merge would not."""
    for case, job in jobs_of_runs(catalog, runs):
        named = case, "", job.toolchain.name, job.simulated, (0, 0), (0, 0)
        if errors := catalog.cursor.execute(_GRAVEST_ERROR, (job.id,)).fetchall():
            [(attempt, message, is_machine_fault)] = errors
            yield Alert("machine_fault" if is_machine_fault else "error", *named, message.partition("\n")[0], attempt)
        elif job.run.status != "finished" or not catalog.cursor.execute(_ANY_ATTEMPT, (job.id,)).fetchall():
            yield Alert("unfinished", *named, f"Run {job.run.id} stopped early", None)


def _entries(catalog: Catalog, comparison: _Comparison) -> list[KnownFailure]:
    job = comparison.now.job
    return known_failures(catalog.definition(job.definition), job.toolchain, comparison.test)


def _comparisons(catalog: Catalog, case: str, job: StoredJob, runs: Collection[int]) -> Iterator[_Comparison]:
    """One for each test that has ever hit. Those that did not hit tonight still count among the chances to err."""
    jobs = jobs_before(catalog, case, job, runs)
    if not (tests := tests_that_hit(catalog, [*jobs, job])):
        return
    history = counts_of(catalog, jobs, tests)
    deterministic = catalog.definition(job.definition).deterministic
    for experiment, [now] in counts_of(catalog, [job], tests).items():
        earlier = history.get(experiment, [])
        # A failure that was fixed and has come back is new, and one that was reported as worse is known.
        points = change_points([each.count for each in earlier], deterministic=deterministic)
        yield _Comparison(case, experiment.test, now, earlier[points[-1].at :] if points else earlier)


def _alert(catalog: Catalog, comparison: _Comparison, alpha: float) -> Alert | None:
    now, job, before = comparison.now, comparison.now.job, comparison.before
    entries = _entries(catalog, comparison)
    in_force = [entry for entry in entries if not has_expired(entry)]
    hits = {name: stored_hit(catalog, now.attempts[name]) for name, _ in now.hits.most_common()}
    unexcused = [name for name in hits if not any(excuses(entry, hits[name]) for entry in in_force)]
    named = [entry for entry in in_force if entry.signature]
    new = [name for name in _new_signatures(comparison) if not any(excuses(entry, hits[name]) for entry in named)]
    expired = [entry for entry in entries if has_expired(entry) and any(excuses(entry, hits[n]) for n in unexcused)]
    kind: AlertKind
    if expired:
        kind, signature = "expired", unexcused[0]
    elif not before[0] and unexcused:
        kind, signature = "new_failure", unexcused[0]
    elif before[0] and new:
        kind, signature = "new_signature", new[0]
    elif before[1] and chance_of_excess(now.count, before) <= alpha:
        kind, signature = "rate_rose", next(iter(hits))
    else:
        return None
    commits = commit_range(comparison.earlier[-1].job.run, job.run) if comparison.earlier and not expired else None
    return Alert(
        *(kind, comparison.case, comparison.test, job.toolchain.name, job.simulated, now.count, before),
        signature=signature,
        attempt=now.attempts[signature],
        ticket=next((entry.ticket for entry in (*expired, *entries) if entry.ticket), ""),
        commits=(commits.good, commits.bad) if commits else None,
    )


def _new_signatures(comparison: _Comparison) -> list[str]:
    seen: Counter[str] = sum((each.hits for each in comparison.earlier), Counter())
    # A message with a random word in it has another signature every time, so a new one means nothing.
    if seen.total() >= _HITS_TO_JUDGE_SIGNATURES and 2 * len(seen) > seen.total():
        return []
    # Version 0.1 stored signatures without their assertions.
    return [name for name, _ in comparison.now.hits.most_common() if not {name, without_assertions(name)} & seen.keys()]


def _build_alert(catalog: Catalog, case: str, job: StoredJob) -> Alert | None:
    """A case that does not build has measured nothing, so it is red on every night."""
    for attempt, message in catalog.cursor.execute(_BUILD_ERROR, (job.id,)).fetchall():
        first_line = message.partition("\n")[0]
        return Alert("no_build", case, "", job.toolchain.name, job.simulated, (0, 0), (0, 0), first_line, attempt)
    return None

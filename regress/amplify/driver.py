"""Runs the race in a session, and measures its winner afresh."""

import math
import time
from collections.abc import Sequence

import msgspec

from regress.amplify.race import Race, Remeasure, Standing
from regress.engine.dispatch import Ending
from regress.engine.session import Session
from regress.errors import ExitCode
from regress.flaky.intervals import ALPHA, Rate, rate_of
from regress.flaky.paired import pairs_to_exclude, pairs_to_reject
from regress.gate.contest import FIRST_TESTS_SHARE
from regress.gate.evidence import RATE_SHARE
from regress.gate.follow_up import round_tolerance
from regress.model import Job, Record

RACE_SHARE = 0.7  # Of a time budget. The rest is kept for measuring the winner.
FRESH_HITS = 20  # Enough to know the rate to within about half of itself.
FEWEST_FRESH_ATTEMPTS = 30


class GateCost(Record):
    """Of a gate on the reproducer alone, in attempts a side."""

    tolerance: float  # No more than the lowest rate that it may have, or a gate could accept the bug.
    to_reject: int  # On average, when the bug comes back.
    to_accept: int


class Reproducer(Record):
    job: Job
    fresh: Standing
    rate: Rate
    gate: GateCost | None  # None: it did not hit again.


class Amplification(Record):
    simulated: bool
    standings: list[Standing]
    best: Reproducer | None
    ending: Ending
    machine_faults: int = 0

    @property
    def exit_code(self) -> ExitCode:
        if self.ending is Ending.INTERRUPTED:
            return ExitCode.INTERRUPTED
        if self.ending is Ending.NO_DEVICE or self.machine_faults:
            return ExitCode.BROKEN
        return ExitCode.OK if self.best and self.best.fresh.hits else ExitCode.NO_ANSWER


def amplify(session: Session, jobs: Sequence[Job], max_runs: int) -> Amplification:
    """The caller finishes the session."""
    requests = [job.request for job in jobs]
    session.begin(
        {"cases": [each.case for each in requests], "toolchain": [each.toolchain.digest for each in requests]}
    )
    by_case = {job.request.case.id: job for job in session.calibrate(jobs)}
    standings = _raced(session, list(by_case.values()), max_runs)
    best = None
    if standings and standings[0].hits and session.ending in (Ending.DONE, Ending.BUDGET):
        best = _remeasured(session, by_case[standings[0].case], standings[0], max_runs)
    simulated = any(job.simulated for job in jobs)
    return Amplification(simulated, standings, best, session.ending, session.machine_faults)


def _raced(session: Session, jobs: list[Job], max_runs: int) -> list[Standing]:
    if (stored := session.note("standings")) is not None:
        return msgspec.convert(stored, list[Standing])
    start = time.monotonic()
    deadline = start + RACE_SHARE * (session.deadline - start)
    settled = {job.key for job in jobs if job.settled}
    race = Race([job.key for job in jobs], max_runs, settled=settled, out_of_time=lambda: time.monotonic() > deadline)
    ending = session.execute(jobs, race)
    standings = race.standings()
    if any(each.hits for each in standings) and ending in (Ending.DONE, Ending.BUDGET):
        session.set_note("standings", standings)
    return standings


def _remeasured(session: Session, job: Job, raced: Standing, max_runs: int) -> Reproducer:
    wanted = math.ceil(FRESH_HITS * raced.attempts / raced.attempts_hit)
    count = min(max(wanted, FEWEST_FRESH_ATTEMPTS), max_runs)
    policy = Remeasure(job.key, range(raced.asked, raced.asked + count))
    fixed = session.execute([job], policy) is Ending.DONE
    fresh = policy.entrant.standing()
    cost = _gate_cost(rate_of(fresh.attempts_hit, fresh.attempts, fixed=fixed)) if fresh.hits else None
    return Reproducer(job, fresh, fresh.rate(fixed=fixed), cost)


def _gate_cost(rate: Rate) -> GateCost:
    tolerance = round_tolerance(rate.low)
    to_reject = pairs_to_reject(rate.hits / rate.runs, ALPHA * FIRST_TESTS_SHARE * RATE_SHARE)
    return GateCost(tolerance, to_reject, pairs_to_exclude(tolerance) or 0)

"""Runs the tournament in a session, and measures its winner again."""

import math
import time
from collections.abc import Sequence

from regress.amplify.tournament import Competitor, Score, Tournament
from regress.db.origin import Origin
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.errors import ExitCode
from regress.flaky.intervals import ALPHA, Rate, rate_of
from regress.flaky.paired import pairs_to_exclude, pairs_to_reject
from regress.gate.follow_up import round_tolerance
from regress.gate.paired_case import FIRST_TESTS_SHARE
from regress.gate.statistics import RATE_SHARE
from regress.model import Job, Record, Step

TOURNAMENT_SHARE = 0.7  # The rest of a time budget is kept for measuring the winner.
FRESH_HITS = 20  # This many hits give the rate to within about a half of its value.
FEWEST_FRESH_ATTEMPTS = 30


class GateCost(Record):
    """The attempts on each side that a gate on this one case would take."""

    tolerance: float  # At most the low end of the case's interval, or the gate could accept the bug.
    to_reject: int  # On average, when the bug comes back.
    to_accept: int


class Reproducer(Record):
    job: Job
    fresh: Score
    rate: Rate
    gate: GateCost | None  # None if it did not hit again.


class AmplifySummary(Record):
    simulated: bool
    scores: list[Score]
    best: Reproducer | None
    stop_reason: StopReason
    machine_faults: int
    origin: Origin

    @property
    def exit_code(self) -> ExitCode:
        if self.stop_reason is StopReason.INTERRUPTED:
            return ExitCode.INTERRUPTED
        if self.stop_reason is StopReason.NO_DEVICE or self.machine_faults:
            return ExitCode.BROKEN
        return ExitCode.OK if self.best and self.best.fresh.hits else ExitCode.NO_ANSWER


class _State(Record):
    standings: tuple[Score, ...] = ()  # The result of the tournament, so that a resumed run keeps its winner.


def amplify(session: Session, jobs: Sequence[Job], max_runs: int) -> AmplifySummary:
    """The caller finishes the session."""
    cases, digests = [job.request.case for job in jobs], [job.request.toolchain.digest for job in jobs]
    session.begin({"cases": cases, "toolchain": digests})
    by_case = {job.request.case.id: job for job in session.calibrate(jobs)}
    scores = _run_tournament(session, list(by_case.values()), max_runs)
    best = None
    if scores and scores[0].hits and session.stop_reason in (StopReason.DONE, StopReason.BUDGET):
        best = _measure_again(session, by_case[scores[0].case], scores[0], max_runs)
    simulated = any(job.simulated for job in jobs)
    return AmplifySummary(simulated, scores, best, session.stop_reason, session.machine_faults, session.origin)


def _run_tournament(session: Session, jobs: list[Job], max_runs: int) -> list[Score]:
    if stored := session.load_state(_State).standings:
        return list(stored)
    start = time.monotonic()
    deadline = start + TOURNAMENT_SHARE * (session.deadline - start)
    keys, settled = [job.key for job in jobs], {job.key for job in jobs if job.settled}
    tournament = Tournament(keys, max_runs, settled=settled, out_of_time=lambda: time.monotonic() > deadline)
    stop_reason = session.execute(jobs, tournament)
    scores = tournament.scores()
    if any(each.hits for each in scores) and stop_reason in (StopReason.DONE, StopReason.BUDGET):
        session.save_state(_State(tuple(scores)))
    return scores


def _measure_again(session: Session, job: Job, winner: Score, max_runs: int) -> Reproducer:
    """The winner was picked for its counts, so those are too high."""
    wanted = math.ceil(FRESH_HITS * winner.attempts / winner.attempts_hit)
    count = min(max(wanted, FEWEST_FRESH_ATTEMPTS), max_runs)
    numbers = range(winner.asked, winner.asked + count)
    policy, competitor = FixedOrders((Step(job.key, number),) for number in numbers), Competitor(job.key)
    fixed = session.execute([job], policy) is StopReason.DONE
    for attempt in policy.attempts:
        if attempt.number in numbers:  # A resumed run also returns the attempts of the tournament.
            competitor.add(attempt)
    fresh = competitor.score()
    cost = _gate_cost(rate_of(fresh.attempts_hit, fresh.attempts, fixed=fixed)) if fresh.hits else None
    return Reproducer(job, fresh, fresh.rate(fixed=fixed), cost)


def _gate_cost(rate: Rate) -> GateCost:
    tolerance = round_tolerance(rate.low)
    to_reject = pairs_to_reject(rate.hits / rate.runs, ALPHA * FIRST_TESTS_SHARE * RATE_SHARE)
    return GateCost(tolerance, to_reject, pairs_to_exclude(tolerance) or 0)

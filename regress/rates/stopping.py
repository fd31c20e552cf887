"""The stopping rules of `run` and `repeat`, as a policy."""

import math
from collections import deque
from collections.abc import Iterable

from regress.errors import InputError
from regress.flaky.intervals import clean_runs_to_exclude
from regress.model import Attempt, Job, JobKey, Order, Record, Step
from regress.rates.evidence import JobEvidence

GIVE_UP_AFTER = 10  # Attempts in a row with neither a pass nor a hit. An open-ended rule would never be met.
LONGEST_TURN = 32  # Jobs take turns, so that a budget is shared; long turns keep a worker's caches warm.


class StoppingRule(Record, kw_only=True):
    """With none of these, each case runs as often as its suite says."""

    repeat: int | None = None  # By itself this is a fixed count. With another rule it is a limit.
    until_hits: int | None = None
    rule_out: float | None = None  # Until this rate is excluded, or the first hit.
    until_budget: bool = False

    @property
    def is_open_ended(self) -> bool:
        return self.until_budget or self.until_hits is not None or self.rule_out is not None

    @property
    def hits_wanted(self) -> float:
        return 1 if self.rule_out is not None else self.until_hits or math.inf

    @property
    def runs_wanted(self) -> float:
        return math.inf if self.rule_out is None else clean_runs_to_exclude(self.rule_out)


def stopping_rule(repeat: int | None, until_hits: int | None, rule_out: float | None, has_budget: bool) -> StoppingRule:
    """With a budget and no other rule, the run goes on until the budget is spent."""
    if until_hits is not None and rule_out is not None:
        raise InputError("--until-hits and --rule-out ask different questions; give one")
    alone = has_budget and (repeat, until_hits, rule_out) == (None, None, None)
    return StoppingRule(repeat=repeat, until_hits=until_hits, rule_out=rule_out, until_budget=alone)


class _JobProgress:
    def __init__(self, job: Job, rule: StoppingRule, max_runs: int | None) -> None:
        case = job.request.case
        self.evidence = JobEvidence(job)
        self.asked = 0
        self.planned: float = rule.repeat or (math.inf if rule.is_open_ended else case.repeat)
        if job.settled or (case.deterministic and rule.repeat is None):
            self.planned = 1
        self.limit = min(self.planned, max_runs or math.inf)


class RepeatPolicy:
    def __init__(self, jobs: Iterable[Job], rule: StoppingRule, *, max_runs: int | None = None, slots: int = 1) -> None:
        self.rule = rule
        self._hits_wanted, self._runs_wanted = rule.hits_wanted, rule.runs_wanted
        self._slots = slots
        self._jobs = {job.key: _JobProgress(job, rule, max_runs) for job in jobs}
        self._queue = deque(self._jobs.items())
        self._turn = 0
        total = sum(min(progress.limit, self._runs_wanted) for progress in self._jobs.values())
        self.total = None if math.isinf(total) else int(total)

    @property
    def evidence(self) -> list[JobEvidence]:
        return [progress.evidence for progress in self._jobs.values()]

    def next_order(self) -> Order | None:
        for _ in range(len(self._queue)):
            key, progress = self._queue[0]
            if progress.asked >= progress.limit or (self.rule.is_open_ended and self._has_ended(progress)):
                self._queue.popleft()
                self._turn = 0
            elif self.rule.is_open_ended and not self._has_room(progress):
                self._pass_the_turn()
            else:
                progress.asked += 1
                self._turn += 1
                if self._turn >= min(progress.asked - self._turn, LONGEST_TURN):
                    self._pass_the_turn()
                return (Step(key, progress.asked - 1),)
        return None

    def observe(self, attempt: Attempt) -> None:
        self._jobs[attempt.job].evidence.add(attempt)

    def is_met(self, job: JobKey) -> bool:
        """Whether the rule itself ended the job, and not a budget, a limit or Ctrl-C."""
        progress = self._jobs[job]
        evidence = progress.evidence
        if self.rule.until_budget:
            return evidence.attempts > 0
        if self.rule.rule_out is not None and not (evidence.job.settled or evidence.job.request.case.deterministic):
            return self._is_answered(evidence)
        return evidence.attempts >= progress.planned or self._is_answered(evidence)

    def count_was_fixed(self, job: JobKey) -> bool:
        """Whether the exact interval applies. It does at the K-th hit too, if nothing ran past that."""
        progress = self._jobs[job]
        evidence = progress.evidence
        if evidence.hits >= self._hits_wanted:
            return evidence.hits == self._hits_wanted and evidence.last_was_hit
        return evidence.attempts == progress.limit or evidence.fewest_attempts == self._runs_wanted

    def status(self) -> str:
        return self._queue[0][0][0] if self._queue else ""

    def _is_answered(self, evidence: JobEvidence) -> bool:
        return evidence.hits >= self._hits_wanted or evidence.fewest_attempts >= self._runs_wanted

    def _has_ended(self, progress: _JobProgress) -> bool:
        evidence = progress.evidence
        # A test that seldom runs must not keep all the others going for ever.
        gave_up = evidence.attempts_without_a_run >= GIVE_UP_AFTER or evidence.attempts >= 10 * self._runs_wanted
        return gave_up or self._is_answered(evidence)

    def _has_room(self, progress: _JobProgress) -> bool:
        """Limits the attempts in flight to those that may still be needed, but keeps the slots busy."""
        evidence = progress.evidence
        in_flight = progress.asked - evidence.attempts
        for_hits = max(self._slots, self._hits_wanted - evidence.hits)
        return in_flight < min(for_hits, self._runs_wanted - evidence.fewest_attempts)

    def _pass_the_turn(self) -> None:
        self._queue.rotate(-1)
        self._turn = 0

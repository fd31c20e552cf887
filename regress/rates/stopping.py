"""The stopping rules of `run` and `repeat`, as a policy."""

import math
from collections import deque
from collections.abc import Iterable

from regress.errors import InputError
from regress.flaky.intervals import clean_runs_to_exclude
from regress.model import Attempt, Job, JobKey, Order, Record, Step
from regress.rates.evidence import JobEvidence

FRUITLESS_ATTEMPTS = 10  # In a row with no pass and no hit: an open-ended rule would then never be met.
LONGEST_TURN = 32  # Jobs take turns, so that a budget is shared; long turns keep a worker's caches warm.


class StoppingRule(Record, kw_only=True):
    """With none of these, each case runs as often as its suite says."""

    repeat: int | None = None  # Alone, a fixed count; beside another rule, the most attempts.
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
    """A budget with no other rule is the rule."""
    if until_hits is not None and rule_out is not None:
        raise InputError("--until-hits and --rule-out ask different questions; give one")
    alone = has_budget and (repeat, until_hits, rule_out) == (None, None, None)
    return StoppingRule(repeat=repeat, until_hits=until_hits, rule_out=rule_out, until_budget=alone)


class _Course:
    def __init__(self, job: Job, rule: StoppingRule, max_runs: int | None) -> None:
        case = job.request.case
        self.evidence = JobEvidence(job)
        self.asked = 0
        self.planned: float = rule.repeat or (math.inf if rule.is_open_ended else case.repeat)
        if job.settled or (case.deterministic and rule.repeat is None):
            self.planned = 1
        self.most = min(self.planned, max_runs or math.inf)


class RepeatPolicy:
    def __init__(self, jobs: Iterable[Job], rule: StoppingRule, *, max_runs: int | None = None, slots: int = 1) -> None:
        self.rule = rule
        self._open_ended, self._hits_wanted, self._runs_wanted = (
            rule.is_open_ended,
            rule.hits_wanted,
            rule.runs_wanted,
        )
        self._slots = slots
        self._courses = {job.key: _Course(job, rule, max_runs) for job in jobs}
        self._queue = deque(self._courses.items())
        self._turn = 0
        total = sum(min(course.most, self._runs_wanted) for course in self._courses.values())
        self.total = None if math.isinf(total) else int(total)

    @property
    def evidence(self) -> list[JobEvidence]:
        return [course.evidence for course in self._courses.values()]

    def next_order(self) -> Order | None:
        for _ in range(len(self._queue)):
            key, course = self._queue[0]
            if course.asked >= course.most or (self._open_ended and self._has_ended(course)):
                self._queue.popleft()
                self._turn = 0
            elif self._open_ended and not self._has_room(course):
                self._pass_the_turn()
            else:
                course.asked += 1
                self._turn += 1
                if self._turn >= min(course.asked - self._turn, LONGEST_TURN):
                    self._pass_the_turn()
                return (Step(key, course.asked - 1),)
        return None

    def observe(self, attempt: Attempt) -> None:
        self._courses[attempt.job].evidence.add(attempt)

    def is_met(self, job: JobKey) -> bool:
        """Whether the rule itself ended the job, and not a budget, a limit or Ctrl-C."""
        course = self._courses[job]
        evidence = course.evidence
        if self.rule.until_budget:
            return evidence.attempts > 0
        if self.rule.rule_out is not None and not (evidence.job.settled or evidence.job.request.case.deterministic):
            return self._has_its_answer(evidence)
        return evidence.attempts >= course.planned or self._has_its_answer(evidence)

    def count_was_fixed(self, job: JobKey) -> bool:
        """Whether the exact interval applies. It does at the K-th hit too, if nothing ran past that."""
        course = self._courses[job]
        evidence = course.evidence
        if evidence.hits >= self._hits_wanted:
            return evidence.hits == self._hits_wanted and evidence.last_was_hit
        return evidence.attempts == course.most or evidence.fewest_runs == self._runs_wanted

    def status(self) -> str:
        return self._queue[0][0][0] if self._queue else ""

    def _has_its_answer(self, evidence: JobEvidence) -> bool:
        return evidence.hits >= self._hits_wanted or evidence.fewest_runs >= self._runs_wanted

    def _has_ended(self, course: _Course) -> bool:
        evidence = course.evidence
        # A test that seldom runs must not keep all the others going for ever.
        gave_up = evidence.fruitless >= FRUITLESS_ATTEMPTS or evidence.attempts >= 10 * self._runs_wanted
        return gave_up or self._has_its_answer(evidence)

    def _has_room(self, course: _Course) -> bool:
        """No more is in flight than could still be needed, or than keeps the slots busy."""
        evidence = course.evidence
        in_flight = course.asked - evidence.attempts
        for_hits = max(self._slots, self._hits_wanted - evidence.hits)
        return in_flight < min(for_hits, self._runs_wanted - evidence.fewest_runs)

    def _pass_the_turn(self) -> None:
        self._queue.rotate(-1)
        self._turn = 0

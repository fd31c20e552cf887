"""The policy that finds the case with the most hits per second."""

import math
from collections import Counter, deque
from collections.abc import Callable, Container, Sequence

from regress.flaky.counter import HitCounter
from regress.flaky.intervals import Rate, rate_of_trials
from regress.model import Attempt, JobKey, Order, Record, Step

FIRST_ROUND = 4  # Each case first gets this many attempts, which is enough to time it.
# The hits that the leader needs before cases far behind it are dropped, and before the slower half is.
HITS_TO_DROP, HITS_TO_HALVE = 3, 12


class Score(Record):
    """One case's counts. A program that counts its own trials has more runs than attempts."""

    case: str
    asked: int = 0
    attempts: int = 0
    attempts_hit: int = 0
    runs: int = 0
    hits: int = 0
    seconds_each: float = 0.0
    signature: str = ""  # The commonest one.
    obstacle: str = ""  # The last skip or error.
    dropped_after: int | None = None  # The number of its last round.

    def rate(self, *, fixed: bool) -> Rate:
        return rate_of_trials(self.hits, self.runs, self.attempts, fixed=fixed)

    @property
    def hits_per_second(self) -> float:
        return self.hits / (self.attempts * self.seconds_each) if self.hits else 0.0


class Competitor:
    def __init__(self, job: JobKey, settled: bool = False) -> None:
        self.job = job
        self.settled = settled  # Its result is known without running, so it has no rate and no speed.
        self.asked = 0
        self.dropped_after: int | None = None
        self._counter = HitCounter()
        self._first_seconds = self._later_seconds = 0.0
        self._signatures: Counter[str] = Counter()
        self._obstacle = ""

    def add(self, attempt: Attempt) -> None:
        """If the program has several tests, the one that hit most stands for the attempt."""
        result = max(attempt.results, key=lambda result: (result.hits, result.runs))
        if self.settled or not result.runs:
            self._obstacle = f"{result.outcome}: {result.message}".partition("\n")[0].removesuffix(": ")
            return
        if self._counter.attempts:
            self._later_seconds += attempt.seconds
        else:
            self._first_seconds = attempt.seconds
        self._counter.add(attempt.device, result.hits, result.runs)
        if result.hits:
            self._signatures[result.signature] += 1

    def score(self) -> Score:
        # The first attempt pays for cold caches, which says nothing of the case.
        counter = self._counter
        seconds = self._later_seconds / (counter.attempts - 1) if counter.attempts > 1 else self._first_seconds
        return Score(
            case=self.job[0],
            asked=self.asked,
            attempts=counter.attempts,
            attempts_hit=counter.attempts_hit,
            runs=counter.trials,
            hits=counter.trials_hit,
            seconds_each=max(seconds, 1e-9),
            signature=max(self._signatures, key=self._signatures.__getitem__, default=""),
            obstacle=self._obstacle,
            dropped_after=self.dropped_after,
        )


class Tournament:
    """Successive halving. Each round doubles the time that every case that is left has had."""

    def __init__(
        self,
        jobs: Sequence[JobKey],
        max_runs: int,
        *,
        settled: Container[JobKey] = (),
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self._competitors = {job: Competitor(job, job in settled) for job in jobs}
        self._remaining = list(self._competitors.values())
        self._max_runs = max_runs
        self._out_of_time = out_of_time
        self._round = 1
        self._in_flight = 0
        first = min(FIRST_ROUND, max_runs)
        self._due = deque((each, 1 if each.settled else first) for each in self._remaining)

    def next_order(self) -> Order | None:
        if not self._due and not self._in_flight:
            self._plan_round()
        if not self._due or self._out_of_time():
            return None
        competitor, target = self._due.popleft()
        competitor.asked += 1
        if competitor.asked < target:
            self._due.append((competitor, target))
        self._in_flight += 1
        return (Step(competitor.job, competitor.asked - 1),)

    def observe(self, attempt: Attempt) -> None:
        self._in_flight -= 1
        competitor = self._competitors[attempt.job]
        competitor.asked = max(competitor.asked, attempt.number + 1)  # A resumed run may have asked for more.
        competitor.add(attempt)

    def status(self) -> str:
        return f"round {self._round}: {len(self._remaining)} of {len(self._competitors)} cases left"

    def scores(self) -> list[Score]:
        """The winner first: those that lasted longest, and among them the quickest to hit."""
        return sorted(
            (competitor.score() for competitor in self._competitors.values()),
            key=lambda each: (-(each.dropped_after or math.inf), -each.hits_per_second, not each.runs),
        )

    def _plan_round(self) -> None:
        self._drop_slow_cases()
        scores = {competitor: competitor.score() for competitor in self._remaining}
        if len(scores) == 1 and scores[self._remaining[0]].hits:
            return
        unfinished = {competitor: each for competitor, each in scores.items() if each.asked < self._max_runs}
        if not unfinished:
            return
        self._round += 1
        allowance = 2 * min(each.asked * each.seconds_each for each in unfinished.values())
        for competitor, each in unfinished.items():
            target = min(round(allowance / each.seconds_each), self._max_runs)
            if target > competitor.asked:
                self._due.append((competitor, target))

    def _drop_slow_cases(self) -> None:
        scores = {competitor: competitor.score() for competitor in self._remaining}
        kept = [each for each in self._remaining if scores[each].runs]
        kept.sort(key=lambda competitor: -scores[competitor].hits_per_second)
        if kept and (leader := scores[kept[0]]).attempts_hit >= min(HITS_TO_DROP, self._max_runs):
            if leader.attempts_hit >= HITS_TO_HALVE or leader.asked >= self._max_runs:
                del kept[math.ceil(len(kept) / 2) :]
            kept[1:] = [each for each in kept[1:] if _highest_possible_speed(scores[each]) >= leader.hits_per_second]
        for competitor in set(self._remaining) - set(kept):
            competitor.dropped_after = self._round
        self._remaining = kept


def _highest_possible_speed(score: Score) -> float:
    """The hits per second at the top of its interval."""
    trials_each = score.runs / score.attempts
    return score.rate(fixed=True).high * trials_each / score.seconds_each

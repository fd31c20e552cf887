"""Races cases against each other for hits per second. Pure: attempts in, orders out."""

import math
from collections import Counter, deque
from collections.abc import Callable, Container, Sequence

from regress.flaky.counter import HitCounter
from regress.flaky.intervals import Rate, rate_of_trials
from regress.model import Attempt, JobKey, Order, Record, Step

FIRST_ROUND = 4  # Attempts for each case: enough to time it.
# Attempts of the leader that must have hit before cases far behind it are dropped, and before half are.
HITS_TO_DROP, HITS_TO_HALVE = 3, 12


class Standing(Record):
    """One case's counts. A program that counts its own trials has more runs than attempts."""

    case: str
    asked: int = 0
    attempts: int = 0
    attempts_hit: int = 0
    runs: int = 0
    hits: int = 0
    seconds_each: float = 0.0
    signature: str = ""  # The commonest.
    obstacle: str = ""  # Why an attempt was no trial.
    dropped_after: int | None = None  # A round.

    def rate(self, *, fixed: bool) -> Rate:
        return rate_of_trials(self.hits, self.runs, self.attempts, fixed=fixed)

    @property
    def hits_per_second(self) -> float:
        return self.hits / (self.attempts * self.seconds_each) if self.hits else 0.0


class Entrant:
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
        """Of the tests inside a program, the one that hit most stands for it."""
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

    def standing(self) -> Standing:
        # The first attempt pays for cold caches, which says nothing of the case.
        counter = self._counter
        seconds = self._later_seconds / (counter.attempts - 1) if counter.attempts > 1 else self._first_seconds
        return Standing(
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


class Race:
    """Successive halving. Each round doubles the time that every case still in the race has had."""

    def __init__(
        self,
        jobs: Sequence[JobKey],
        max_runs: int,
        *,
        settled: Container[JobKey] = (),
        out_of_time: Callable[[], bool] = lambda: False,
    ) -> None:
        self._entrants = {job: Entrant(job, job in settled) for job in jobs}
        self._racing = list(self._entrants.values())
        self._max_runs = max_runs
        self._out_of_time = out_of_time
        self._round = 1
        self._in_flight = 0
        first = min(FIRST_ROUND, max_runs)
        self._due = deque((each, 1 if each.settled else first) for each in self._racing)

    def next_order(self) -> Order | None:
        if not self._due and not self._in_flight:
            self._plan_round()
        if not self._due or self._out_of_time():
            return None
        entrant, target = self._due.popleft()
        entrant.asked += 1
        if entrant.asked < target:
            self._due.append((entrant, target))
        self._in_flight += 1
        return (Step(entrant.job, entrant.asked - 1),)

    def observe(self, attempt: Attempt) -> None:
        self._in_flight -= 1
        entrant = self._entrants[attempt.job]
        entrant.asked = max(entrant.asked, attempt.number + 1)  # A resumed run may have asked for more.
        entrant.add(attempt)

    def status(self) -> str:
        return f"round {self._round}: {len(self._racing)} of {len(self._entrants)} cases left"

    def standings(self) -> list[Standing]:
        """The winner first: those that lasted longest, and among them the quickest to hit."""
        return sorted(
            (entrant.standing() for entrant in self._entrants.values()),
            key=lambda each: (-(each.dropped_after or math.inf), -each.hits_per_second, not each.runs),
        )

    def _plan_round(self) -> None:
        self._drop_the_poor()
        standings = {entrant: entrant.standing() for entrant in self._racing}
        if len(standings) == 1 and standings[self._racing[0]].hits:
            return
        unfinished = {entrant: each for entrant, each in standings.items() if each.asked < self._max_runs}
        if not unfinished:
            return
        self._round += 1
        allowance = 2 * min(each.asked * each.seconds_each for each in unfinished.values())
        for entrant, each in unfinished.items():
            target = min(round(allowance / each.seconds_each), self._max_runs)
            if target > entrant.asked:
                self._due.append((entrant, target))

    def _drop_the_poor(self) -> None:
        standings = {entrant: entrant.standing() for entrant in self._racing}
        kept = [each for each in self._racing if standings[each].runs]
        kept.sort(key=lambda entrant: -standings[entrant].hits_per_second)
        if kept and (leader := standings[kept[0]]).attempts_hit >= min(HITS_TO_DROP, self._max_runs):
            if leader.attempts_hit >= HITS_TO_HALVE or leader.asked >= self._max_runs:
                del kept[math.ceil(len(kept) / 2) :]
            kept[1:] = [each for each in kept[1:] if _at_best(standings[each]) >= leader.hits_per_second]
        for entrant in set(self._racing) - set(kept):
            entrant.dropped_after = self._round
        self._racing = kept


def _at_best(standing: Standing) -> float:
    """The hits per second that it may yet have. Trials inside one attempt need not be independent."""
    trials_each = standing.runs / standing.attempts
    return standing.rate(fixed=True).high * trials_each / standing.seconds_each


class Remeasure:
    """A fixed number of fresh attempts. The winner's own counts flatter it: it was picked for them."""

    def __init__(self, job: JobKey, numbers: range) -> None:
        self.entrant = Entrant(job)
        self.total = len(numbers)
        self._numbers, self._unasked = numbers, iter(numbers)

    def next_order(self) -> Order | None:
        number = next(self._unasked, None)
        return None if number is None else (Step(self.entrant.job, number),)

    def observe(self, attempt: Attempt) -> None:
        if attempt.number in self._numbers:
            self.entrant.add(attempt)

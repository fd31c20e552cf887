"""The gate as a pure policy: which pair to run next, and what the pairs so far have shown."""

from collections import deque
from collections.abc import Sequence

from regress.flaky.intervals import ALPHA
from regress.gate.contest import Contest
from regress.gate.summary import Row, Terms
from regress.model import Attempt, Job, Order


class GatePolicy:
    """Goes round the undecided cases, a pair at a time. They share one chance of a false alarm."""

    def __init__(self, pairs: Sequence[tuple[Job, Job]], terms: Terms, seed: int = 0) -> None:
        self._contests = [Contest(*pair, terms, ALPHA / len(pairs), seed) for pair in pairs]
        self._by_job = {job.key: contest for pair, contest in zip(pairs, self._contests, strict=True) for job in pair}
        self._queue = deque(self._contests)
        self._queued = set(self._queue)

    def next_order(self) -> Order | None:
        while self._queue:
            contest = self._queue.popleft()
            if contest.is_ready:
                self._queue.append(contest)
                return contest.next_order()
            self._queued.remove(contest)
        return None

    def observe(self, attempt: Attempt) -> None:
        contest = self._by_job[attempt.job]
        contest.observe(attempt)
        if contest not in self._queued and contest.is_ready:
            self._queued.add(contest)
            self._queue.append(contest)

    def status(self) -> str:
        return f"{sum(not contest.is_open for contest in self._contests)} of {len(self._contests)} cases done"

    def rows(self) -> list[Row]:
        return [row for contest in self._contests for row in contest.rows()]

"""The gate as a pure policy: which pair to run next, and what the pairs so far have shown."""

from collections import OrderedDict
from collections.abc import Sequence

from regress.flaky.intervals import ALPHA
from regress.gate.paired_case import PairedCase
from regress.gate.summary import GateOptions, Row
from regress.model import Attempt, Job, Order


class GatePolicy:
    """The undecided cases take turns, a pair at a time. The chance of a false alarm is divided among them."""

    def __init__(self, pairs: Sequence[tuple[Job, Job]], options: GateOptions, seed: int = 0) -> None:
        self._cases = [PairedCase(*pair, options, ALPHA / len(pairs) / options.shards, seed) for pair in pairs]
        self._by_job = {job.key: case for pair, case in zip(pairs, self._cases, strict=True) for job in pair}
        self._queue = OrderedDict.fromkeys(self._cases)

    def next_order(self) -> Order | None:
        while self._queue:
            case, _ = self._queue.popitem(last=False)
            if case.is_ready:
                self._queue[case] = None
                return case.next_order()
        return None

    def observe(self, attempt: Attempt) -> None:
        case = self._by_job[attempt.job]
        case.observe(attempt)
        if case.is_ready:
            self._queue.setdefault(case)

    def status(self) -> str:
        counts = [case.progress() for case in self._cases]
        done, total = sum(done for done, _ in counts), sum(total for _, total in counts)
        return f"{done:,} of {total:,} {'tests' if total > len(counts) else 'cases'} done"

    def rows(self) -> list[Row]:
        return [row for case in self._cases for row in case.rows()]

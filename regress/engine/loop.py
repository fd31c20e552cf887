"""The engine's loop: orders from a policy go to free slots, and attempts go to storage and back to the policy."""

import contextlib
import math
import re
import signal
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator, Mapping

from regress.engine.events import Listener, Progress
from regress.engine.executor import Executor, SeededOrder, SeededStep
from regress.engine.local import this_host
from regress.engine.policy import Policy, StopReason
from regress.model import Attempt, Job, JobKey, Step

TICK_SECONDS = 0.05  # How often attempts are stored. A kill loses about this much work.
BATCH_SECONDS = 0.03  # Quick attempts are sent in batches of about this length, to save round trips.
# A batch holds at most 1/20 of the attempts that a job has run so far, so that a test cannot run far past its stop.
BATCH_DIVISOR = 20
SIGNAL_GRACE_SECONDS = 0.25  # A SIGTERM to the whole tree may reach an attempt this much sooner than it reaches us.
_TERMINATED = re.compile(r"SIGTERM|status 143")


def _was_terminated(attempt: Attempt) -> bool:
    return any(result.message and _TERMINATED.search(result.message) for result in attempt.results)


class _JobState:
    """One job's attempts that the policy has asked for and has not yet seen."""

    def __init__(self, job: Job, stored: Iterable[Attempt]) -> None:
        self.job = job
        self.stored = {attempt.number: attempt for attempt in stored}
        self.asked: deque[int] = deque()
        self.finished: dict[int, Attempt] = {}
        self.count = 0
        self.seconds = 0.0

    @property
    def batch_share(self) -> float:
        """The fraction of a batch that one more attempt of this job fills."""
        if self.count < BATCH_DIVISOR:
            return 1.0
        return max(self.seconds / self.count / BATCH_SECONDS, BATCH_DIVISOR / self.count)


class AttemptLoop:
    """Runs a policy's orders, stores the attempts, and shows them to the policy in the order in which it asked."""

    def __init__(
        self,
        jobs: Mapping[JobKey, Job],
        policy: Policy,
        executor: Executor,
        listener: Listener,
        *,
        seed_of: Callable[[JobKey, int], int],
        stored: Callable[[Job], Iterable[Attempt]] = lambda job: (),
        store: Callable[[list[Attempt]], None] = lambda attempts: None,
    ) -> None:
        self._jobs = {key: _JobState(job, stored(job)) for key, job in jobs.items()}
        self._requests = {key: job.request for key, job in jobs.items()}
        self._policy = policy
        self._executor = executor
        self._listener = listener
        self._seed_of = seed_of
        self._store = store
        self._waiting: deque[SeededOrder] = deque()
        self._unstored: list[Attempt] = []
        self._attempts = self._hits = 0
        self._interrupted_at: float | None = None

    def run(self, deadline: float = math.inf) -> StopReason:
        with self._deferring_signals():
            try:
                stop_reason = self._loop(deadline)
            except BaseException:
                self._executor.close()
                raise
            if stop_reason is StopReason.INTERRUPTED:
                self._accept(self._without_interrupted(self._executor.close()))
            self._store_and_report()
        self._deliver_remaining()
        return StopReason.INTERRUPTED if self._interrupted_at else stop_reason

    def _loop(self, deadline: float) -> StopReason:
        executor = self._executor
        next_tick = time.monotonic() + TICK_SECONDS
        while not self._interrupted_at:
            in_budget = time.monotonic() < deadline
            while in_budget and executor.busy < executor.slots and (batch := self._next_batch()):
                executor.submit(batch, self._requests)
            if not executor.busy:
                if not (self._waiting or self._next_tasks()):
                    return StopReason.DONE
                return StopReason.NO_DEVICE if in_budget or not executor.slots else StopReason.BUDGET
            collected = executor.collect(max(0.0, next_tick - time.monotonic()))
            self._waiting.extendleft(reversed(collected.returned))
            self._accept(self._without_interrupted(collected.attempts))
            if time.monotonic() >= next_tick:
                self._store_and_report()
                next_tick = time.monotonic() + TICK_SECONDS
        return StopReason.INTERRUPTED

    def _next_batch(self) -> list[SeededOrder]:
        batch: list[SeededOrder] = []
        filled = 0.0
        while filled < 1 and (tasks := self._waiting.popleft() if self._waiting else self._next_tasks()):
            batch.append(tasks)
            for task in tasks:
                filled += self._jobs[task.step.job].batch_share
        return batch

    def _next_tasks(self) -> SeededOrder:
        """The next order's steps, without those whose result is already known."""
        while order := self._policy.next_order():
            tasks = [
                SeededStep(step, self._seed_of(step.job, step.number))
                for step in order
                if not self._deliver_if_known(step)
            ]
            if tasks:
                return tuple(tasks)
        return ()

    def _deliver_if_known(self, step: Step) -> bool:
        """Records that the step was asked for. Returns whether its result is stored, or known without running."""
        state = self._jobs[step.job]
        state.asked.append(step.number)
        if step.number in state.stored:
            self._deliver(state.stored.pop(step.number))
        elif settled := state.job.settled:
            self._accept([SeededStep(step, 0).attempt(this_host(), 0.0, [settled])])
        else:
            return False
        return True

    def _without_interrupted(self, attempts: list[Attempt]) -> list[Attempt]:
        """Drops the attempts that the signal which stops this run may have ended. A resumed run repeats them."""
        if not self._interrupted_at and any(map(_was_terminated, attempts)):
            time.sleep(SIGNAL_GRACE_SECONDS)
        if not self._interrupted_at:
            return attempts
        return [each for each in attempts if each.finished < self._interrupted_at and not _was_terminated(each)]

    def _accept(self, attempts: list[Attempt]) -> None:
        self._unstored += attempts
        for attempt in attempts:
            self._deliver(attempt)

    def _deliver(self, attempt: Attempt) -> None:
        state = self._jobs[attempt.job]
        state.count += 1
        state.seconds += attempt.seconds
        self._attempts += 1
        if any(result.hits for result in attempt.results):
            self._hits += 1
        state.finished[attempt.number] = attempt
        while state.asked and state.asked[0] in state.finished:
            self._policy.observe(state.finished.pop(state.asked.popleft()))

    def _deliver_remaining(self) -> None:
        """Shows the policy the attempts that follow an unfinished one, and stored ones that it did not ask for."""
        for state in self._jobs.values():
            for _, attempt in sorted((state.finished | state.stored).items()):
                self._policy.observe(attempt)

    def _store_and_report(self) -> None:
        if self._unstored:
            self._store(self._unstored)
            self._unstored = []
        status = getattr(self._policy, "status", str)
        self._listener.progress(Progress(self._attempts, self._hits, getattr(self._policy, "total", None), status))

    @contextlib.contextmanager
    def _deferring_signals(self) -> Iterator[None]:
        """Makes Ctrl-C and SIGTERM take effect between two rounds of the loop, and never in the middle of a write."""

        def interrupt(*_: object) -> None:
            self._interrupted_at = self._interrupted_at or time.time()

        numbers = (signal.SIGINT, signal.SIGTERM) if threading.current_thread() is threading.main_thread() else ()
        before = {number: signal.signal(number, interrupt) for number in numbers}
        try:
            yield
        finally:
            for number, handler in before.items():
                signal.signal(number, handler)

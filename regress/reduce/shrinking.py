"""The reduction itself: rounds of llvm-reduce's passes and of smaller launches, until a round gains nothing."""

import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

from regress.engine.events import Listener
from regress.engine.policy import StopReason
from regress.model import Launch, digest_of
from regress.reduce.first_candidate import Start
from regress.reduce.interestingness import Candidate
from regress.reduce.ir_text import instruction_count, size_of, tidied
from regress.reduce.launches import smaller_launches
from regress.reduce.llvm_reduce import UnreadableError


class _BudgetSpentError(Exception):
    pass


class Shrinker:
    """`keep` is called with each new best candidate."""

    def __init__(
        self, start: Start, deadline: float, scratch: Path, listener: Listener, keep: Callable[[Candidate], None]
    ) -> None:
        self.best = self._current = start.candidate  # A pass such as inlining may first make the current one larger.
        self._test, self._reducer = start.test, start.reducer
        self._deadline, self._scratch, self._listener, self._keep = deadline, scratch, listener, keep
        self._verdicts = {digest_of(start.candidate): True}  # llvm-reduce aborts if an answer changes.

    @property
    def tried(self) -> int:
        return len(self._verdicts) - 1

    def run(self) -> StopReason:
        try:
            passes = self._reducer.delta_passes(keep_arguments=isinstance(self.best.body, Launch))
            self._shrink_launch(buffers=False)
            before = None
            while before is None or self.best != before:
                before = self.best
                for name in passes:
                    with suppress(UnreadableError):  # If one pass crashes, the others still work.
                        self._reducer.run_pass(self._current.ir, name, self._try_ir)
                self._current = self.best
                self._shrink_launch(buffers=False)
            self._shrink_launch(buffers=True)
        except _BudgetSpentError:
            return StopReason.BUDGET
        except KeyboardInterrupt:
            return StopReason.INTERRUPTED
        return StopReason.DONE

    def _shrink_launch(self, *, buffers: bool) -> None:
        while isinstance(launch := self._current.body, Launch):
            smaller = smaller_launches(launch, self._scratch, buffers=buffers)
            if not any(self._try(Candidate(self._current.ir, each)) for each in smaller):
                return

    def _try_ir(self, ir: str) -> bool:
        return self._try(Candidate(tidied(ir), self._current.body))

    def _try(self, candidate: Candidate) -> bool:
        key = digest_of(candidate)
        if key not in self._verdicts:
            if time.monotonic() > self._deadline:
                raise _BudgetSpentError
            self._verdicts[key] = self._test.objection(candidate) is None
        if self._verdicts[key]:
            self._current = candidate
            if size_of(candidate.ir) < size_of(self.best.ir) or candidate.body != self.best.body:
                self._improve(candidate)
        return self._verdicts[key]

    def _improve(self, candidate: Candidate) -> None:
        before, count = instruction_count(self.best.ir), instruction_count(candidate.ir)
        self.best = candidate
        self._keep(candidate)
        if count < before:
            self._listener.status(f"{count:,} IR instructions left, after {self.tried:,} candidates")

"""Progress on standard error: a live line on a terminal, and a plain one now and then elsewhere."""

import sys
import time
from datetime import timedelta
from typing import TYPE_CHECKING, Self

from regress.engine.events import Listener, Progress
from regress.reports.text import counted, one_line

if TYPE_CHECKING:
    from rich.status import Status

PLAIN_SECONDS = 10  # Often enough that a CI system does not take the job for dead.
LIVE_SECONDS = 0.2


class ProgressDisplay(Listener):
    def __init__(self) -> None:
        self._is_live = sys.stderr.isatty()
        self._live: Status | None = None
        self._started = self._shown = time.monotonic()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._live is not None:
            self._live.stop()

    def announce(self, line: str) -> None:
        print(one_line(line), file=sys.stderr, flush=True)

    def status(self, text: str) -> None:
        self._shown = time.monotonic()
        if not self._is_live:
            return self.announce(text)
        from rich.console import Console
        from rich.text import Text

        if self._live is None:
            self._live = Console(stderr=True).status("", refresh_per_second=1 / LIVE_SECONDS)
            self._live.start()
        return self._live.update(Text(one_line(text)))

    def progress(self, progress: Progress) -> None:
        now = time.monotonic()
        if now - self._shown < (LIVE_SECONDS if self._is_live else PLAIN_SECONDS):
            return
        done = f"{progress.attempts:,} of {counted(progress.total, 'attempt')}" if progress.total else None
        parts = [done or counted(progress.attempts, "attempt"), counted(progress.hits, "hit")]
        parts += [str(timedelta(seconds=round(now - self._started))), progress.detail()]
        self.status("  ".join(parts).rstrip())

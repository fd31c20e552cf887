"""Whether hits come in bursts. Every interval assumes that they do not."""

from regress.flaky.fisher import chance_of_excess
from regress.flaky.intervals import percent

BURST_ALPHA = 0.001  # Every flaky case of a suite is checked, so the warning must seldom be chance.
SMALLEST_CORRELATION = 0.1  # Below this, an interval is less than a tenth too narrow.


class BurstCheck:
    """Counts what follows a hit and what follows a pass. Give it one case's attempts in order."""

    def __init__(self) -> None:
        self._last: bool | None = None
        self._hits_after = [0, 0]  # After a pass, and after a hit.
        self._runs_after = [0, 0]

    def add(self, hit: bool) -> None:
        if self._last is not None:
            self._runs_after[self._last] += 1
            self._hits_after[self._last] += hit
        self._last = hit

    def warning(self) -> str | None:
        """What to tell the user, if a hit makes the next attempt likelier to hit."""
        if not all(self._runs_after):
            return None
        after_pass, after_hit = zip(self._hits_after, self._runs_after, strict=True)
        calm, burst = after_pass[0] / after_pass[1], after_hit[0] / after_hit[1]
        if burst - calm < SMALLEST_CORRELATION or chance_of_excess(after_hit, after_pass) > BURST_ALPHA:
            return None
        return (
            f"hits come in bursts ({percent(burst)} after a hit, {percent(calm)} after a pass), "
            "so the rate is less certain than its interval says"
        )

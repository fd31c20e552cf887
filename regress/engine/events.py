"""The engine never prints. It reports to a listener."""

from collections.abc import Callable

from regress.model import Record


class Progress(Record):
    attempts: int
    hits: int
    total: int | None  # The number of attempts in all, if the policy knows it.
    detail: Callable[[], str]  # Called only when the text is about to be shown.


class Listener:
    """Ignores every event. The terminal's progress display overrides these methods."""

    def announce(self, line: str) -> None:
        """A message that stays on the screen."""

    def status(self, text: str) -> None:
        """What is going on now, such as a build. It replaces the last status."""

    def progress(self, progress: Progress) -> None:
        """Called several times a second while attempts run."""

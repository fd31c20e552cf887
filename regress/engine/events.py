"""What the engine tells whoever is watching. It never prints."""

from collections.abc import Callable

from regress.model import Record


class Progress(Record):
    attempts: int
    hits: int
    total: int | None  # Where the policy knows it.
    detail: Callable[[], str]  # Asked for only when it is about to be shown.


class Listener:
    """Hears nothing; the terminal's display overrides these."""

    def announce(self, line: str) -> None:
        """Something worth a line of its own."""

    def status(self, text: str) -> None:
        """What is going on now, such as a build. It replaces the last status."""

    def progress(self, progress: Progress) -> None:
        """Called several times a second while attempts run."""

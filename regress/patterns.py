"""Regular expressions that users write, matched in bounded time.

Python's `re` cannot be interrupted, so a pattern that backtracks would hang regress. `regex` reads the same syntax,
takes a limit on CPU time, and lets other threads run meanwhile.
"""

import re
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from regress.errors import InputError

if TYPE_CHECKING:
    from regex import Match

MATCH_SECONDS = 1.0  # Of CPU time, for one search. An ordinary one takes microseconds.

# A negated class, the flag that lets a dot match a newline, or an escape other than \d, \w, \b and \S.
_MAY_CROSS_LINES = re.compile(r"\[\^|\(\?\w*s|\\[^dwbS\W]")

Found = TypeVar("Found")


class SlowPatternError(InputError):
    """A search took more than `MATCH_SECONDS`."""


class UserPattern:
    """Raises `InputError` for a pattern that does not compile. `flags` are those of `re`."""

    def __init__(self, pattern: str, flags: int = 0) -> None:
        import regex

        try:
            re.compile(pattern, flags)  # The documented syntax is Python's, without the extensions of `regex`.
            self._compiled = regex.compile(pattern, int(flags))
        except (re.error, regex.error, RecursionError, OverflowError) as error:
            raise InputError(f"{pattern!r} is not a regular expression: {error}") from error
        self.pattern = pattern
        self.groups = self._compiled.groups
        self.groupindex = self._compiled.groupindex
        self._may_cross_lines = bool(_MAY_CROSS_LINES.search(pattern))

    def __deepcopy__(self, memo: object) -> "UserPattern":
        return self

    def search(self, text: str) -> "Match[str] | None":
        return self._bounded(lambda: self._compiled.search(text, timeout=MATCH_SECONDS))

    def find_all(self, text: str) -> "list[Match[str]]":
        return self._bounded(lambda: list(self._compiled.finditer(text, timeout=MATCH_SECONDS)))

    def search_lines(self, text: str, start: int = 0) -> "Match[str] | None":
        """The first match from `start` on that lies within one line. `^` and `$` need `re.MULTILINE`."""
        return self._bounded(lambda: self._search_lines(text, start))

    def _search_lines(self, text: str, start: int) -> "Match[str] | None":
        search = self._compiled.search
        while start < len(text):
            # A pattern that cannot match a newline may search all the lines at once, which is far quicker.
            end = text.find("\n", start) if self._may_cross_lines else -1
            end = len(text) if end < 0 else end
            if match := search(text, start, end, timeout=MATCH_SECONDS):
                return match
            start = end + 1
        return None

    def _bounded(self, search: Callable[[], Found]) -> Found:
        try:
            return search()
        except (TimeoutError, MemoryError) as error:
            raise SlowPatternError(
                f"the pattern {self.pattern!r} needs more than {MATCH_SECONDS:g} s for one search; "
                "simplify it, above all a repeat inside a repeat such as (a+)+"
            ) from error

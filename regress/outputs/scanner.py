"""Hands the marked lines of a stream to the readers, in bounded memory."""

import codecs
import copy
import heapq
import re
import string
from collections.abc import Iterator, Sequence
from functools import cache
from typing import TypeVar, cast

from regress.outputs.account import Account
from regress.outputs.base import Marker, OutputReader
from regress.outputs.prefixes import LINE_START
from regress.outputs.reading import Ledger, Reading
from regress.patterns import UserPattern

LINE_CHARACTERS = 8 * 1024  # A longer line is read in pieces of this size, each around a marker.
_LEAD_CHARACTERS = 1024  # Of such a piece, before its marker.

_LETTERS = string.ascii_letters + "[]=:,*%"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# By ctest, or by a shell under `set -x`. It may hold the very words of a failure, as in a grep for them.
_QUOTED_COMMAND = re.compile(rf"{LINE_START}(?:Test command: |\++ [ef]?grep )")

Reader = TypeVar("Reader", bound=OutputReader)
CopyKey = tuple[int, Account | None]  # A reader's index and, for one that is `per_test`, the test.


class Scanner:
    def __init__(
        self,
        readers: Sequence[OutputReader],
        metric_owners: dict[str, str] | None = None,
        ledger: Ledger | None = None,
    ) -> None:
        self.ledger = ledger or Ledger(self._scan_apart, metric_owners or {})
        self._readers = readers
        self._copies: dict[CopyKey, tuple[OutputReader, Reading]] = {}
        self._following: set[CopyKey] = set()  # The copies that asked for the next line.
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._pending = ""
        self._searched = 0  # How much of the pending text is only there as the lead of a long line.

    def feed(self, chunk: bytes) -> None:
        self.feed_text(self._decoder.decode(chunk))

    def feed_text(self, new: str) -> None:
        text = self._pending + new
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        if "\r" in text:  # A progress bar's lines end in it. A last one may be half of a CRLF, and waits.
            text = text.replace("\r\n", "\n")
            text = text[:-1].replace("\r", "\n") + text[-1]
        end = text.rfind("\n") + 1
        if len(text) - end > 4 * LINE_CHARACTERS:
            end = len(text) - LINE_CHARACTERS
            self._read(text, end)
            self._pending, self._searched = text[end - _LEAD_CHARACTERS :], _LEAD_CHARACTERS
        elif end:
            self._read(text[:end], end)
            self._pending, self._searched = text[end:], 0
        else:
            self._pending = text

    def finish(self, exit_status: int | None = None) -> Ledger:
        if self._pending:
            self.feed_text("\n")
        self._leave({test for _, test in self._copies if test})
        self.ledger.line, self.ledger.exit_status = "", exit_status
        for _, (reader, reading) in sorted(self._copies.items()):
            reader.finish(reading)
        return self.ledger

    def state_of(self, reader: Reader) -> Reader:
        """That reader, as this output has left it."""
        copies = self._copies.get((self._readers.index(reader), None))
        return cast(Reader, copies[0]) if copies else reader

    def _scan_apart(self, output: str) -> None:
        scanner = Scanner(self._readers, ledger=self.ledger)
        scanner.feed_text(output)
        scanner.finish(exit_status=0)  # The file has its own word on how the test ended.

    def _read(self, text: str, end: int) -> None:
        """Reads the lines that have a marker between what is already searched and `end`."""
        # Looking for one character is many times faster than for a word, and a flood uses few of them.
        absent = {letter for letter in _LETTERS if letter not in text} if len(text) > LINE_CHARACTERS else set()
        found = [
            _marked_lines(text, marker, self._searched, end, index)
            for index, reader in enumerate(self._readers)
            for marker in reader.markers
            if not isinstance(marker, str) or (absent.isdisjoint(marker) and marker in text)
        ]
        marked = heapq.merge(*found)
        position = self._searched
        upcoming = next(marked, None)
        while upcoming or (self._following and position < end):
            follows = self._following and position < end and not (upcoming and upcoming[0] <= position)
            start, stop = _line_around(text, position) if follows or not upcoming else upcoming[:2]
            indexes = set()
            while upcoming and upcoming[:2] == (start, stop):
                indexes.add(upcoming[2])
                upcoming = next(marked, None)
            self.ledger.keep_log(text[position : stop + 1])
            self._dispatch(text[start:stop], indexes)
            position = max(position, stop + 1)
        self.ledger.keep_log(text[position:end])

    def _dispatch(self, line: str, marked: set[int]) -> None:
        if ("grep " in line or "Test command: " in line) and _QUOTED_COMMAND.search(line):
            return
        ledger = self.ledger
        ledger.line = line
        for index in sorted(marked.union(index for index, _ in self._following)):
            reader = self._readers[index]
            key = index, ledger.outer_test(reader.name) if reader.per_test else None
            if index not in marked and key not in self._following:
                continue
            if key not in self._copies:
                self._copies[key] = copy.deepcopy(reader), Reading(ledger, reader.name)
            reader, reading = self._copies[key]
            self._following.discard(key)
            if reader.read_line(line, reading):
                self._following.add(key)
        self._leave({t for _, t in self._copies if t and t is not ledger.current and t.test not in ledger.running})

    def _leave(self, tests: set[Account]) -> None:
        """Finishes those tests' own copies, so that what one test left open is never charged to the next."""
        if not tests:
            return
        ledger, current, framework = self.ledger, self.ledger.current, self.ledger.framework
        for key in [key for key in self._copies if key[1] in tests]:
            reader, reading = self._copies.pop(key)
            self._following.discard(key)
            test = cast(Account, key[1])
            ledger.line, ledger.current, ledger.exit_status = "", test, int(test.went_wrong)
            ledger.framework = ledger.found_by.get(test.test, framework)
            reader.finish(reading)
        ledger.current, ledger.framework, ledger.exit_status = current, framework, None


def _marked_lines(text: str, marker: Marker, start: int, end: int, index: int) -> Iterator[tuple[int, int, int]]:
    """A piece of a long line stops short of the marker's neighbours, so that each is read once."""
    pattern = _literal(marker) if isinstance(marker, str) else marker
    search = pattern.search_lines if isinstance(pattern, UserPattern) else pattern.search
    match = search(text, 0)
    previous_end = 0
    while match and match.start() < end:
        first, last = _line_around(text, match.start())
        if text[last : last + 1] == "\n" and (text[first - 1] == "\n" if first else not start):
            following = search(text, last + 1)
        else:
            following = search(text, max(match.end(), match.start() + 1))
            first, last = max(first, previous_end), min(last, following.start() if following else last)
        if match.start() >= start:
            yield first, last, index
        previous_end = match.end()
        match = following


@cache
def _literal(marker: str) -> re.Pattern[str]:
    return re.compile(re.escape(marker))


def _line_around(text: str, position: int) -> tuple[int, int]:
    earliest = max(0, position - LINE_CHARACTERS)
    start = text.rfind("\n", earliest, position) + 1 or earliest
    stop = text.find("\n", position, position + LINE_CHARACTERS)
    if stop < 0 or stop - start > LINE_CHARACTERS:
        start = max(start, position - _LEAD_CHARACTERS)
    return start, stop if stop >= 0 else min(len(text), position + LINE_CHARACTERS)

"""Passes each reader the lines of a stream that contain its markers, in bounded memory."""

import codecs
import copy
import heapq
import re
import string
from collections.abc import Iterator, Sequence
from functools import cache
from itertools import groupby
from operator import itemgetter
from typing import TypeVar, cast

from regress.outputs.base import Marker, OutputReader
from regress.outputs.prefixes import LINE_START
from regress.outputs.reading import ParseState, Reading
from regress.outputs.record import TestRecord
from regress.patterns import UserPattern

LINE_CHARACTERS = 8 * 1024  # A longer line is read in pieces of this size, each around a marker.
_LEAD_CHARACTERS = 1024  # How much of such a piece comes before its marker.

_LETTERS = string.ascii_letters + "[]=:,*%"
_COLOUR = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
# A command that ctest or `set -x` echoes. It may contain the words of a failure, as a grep for them does.
_QUOTED_COMMAND = re.compile(rf"{LINE_START}(?:Test command: |\++ [ef]?grep )")

Reader = TypeVar("Reader", bound=OutputReader)
Span = tuple[int, int]  # The start and the end of a line.
CopyKey = tuple[int, TestRecord | None]  # A reader's index and, for one that is `per_test`, the test.


class Scanner:
    def __init__(
        self,
        readers: Sequence[OutputReader],
        metric_owners: dict[str, str] | None = None,
        state: ParseState | None = None,
    ) -> None:
        self.state = state or ParseState(self._scan_stored_output, metric_owners or {})
        self._readers = readers
        self._copies: dict[CopyKey, tuple[OutputReader, Reading]] = {}
        self._following: set[CopyKey] = set()  # The copies that asked for the next line.
        self._decoder = codecs.getincrementaldecoder("utf-8-sig")(errors="replace")
        self._pending = ""
        self._searched = 0  # The pending text up to here was searched already, and is kept as context in a long line.

    def feed(self, chunk: bytes) -> None:
        self.feed_text(self._decoder.decode(chunk))

    def feed_text(self, new: str) -> None:
        text = self._pending + new
        if "\x1b" in text:
            text = _COLOUR.sub("", text)
        if "\r" in text:  # A progress bar ends its lines with CR. A final CR is kept, as it may be half of a CRLF.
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

    def finish(self, exit_status: int | None = None) -> ParseState:
        if self._pending:
            self.feed_text("\n")
        self._finish_copies_for({test for _, test in self._copies if test})
        self.state.line, self.state.exit_status = "", exit_status
        for _, (reader, reading) in sorted(self._copies.items()):
            reader.finish(reading)
        return self.state

    def test_that_prints(self, line: str) -> str:
        """The test to which this line would belong if it came next. The case itself has no name."""
        self.state.line = line
        return self.state.record_for_line().test

    def copy_of(self, reader: Reader) -> Reader:
        """The copy of the reader that has read this output."""
        copies = self._copies.get((self._readers.index(reader), None))
        return cast(Reader, copies[0]) if copies else reader

    def _scan_stored_output(self, output: str) -> None:
        scanner = Scanner(self._readers, state=self.state)
        scanner.feed_text(output)
        scanner.finish(exit_status=0)  # The result file itself says how the test ended.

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
        position = self._searched
        for (start, stop), marks in groupby(heapq.merge(*found), key=itemgetter(0)):
            position = self._follow(text, position, min(start, end))
            self.state.keep_log(text[position : stop + 1])
            self._dispatch(text[start:stop], {index for _, index in marks})
            position = max(position, stop + 1)
        self.state.keep_log(text[self._follow(text, position, end) : end])

    def _follow(self, text: str, position: int, end: int) -> int:
        """Reads unmarked lines for as long as a reader asks for the next line. Returns where it stopped."""
        while self._following and position < end:
            start, stop = _line_around(text, position)
            self.state.keep_log(text[position : stop + 1])
            self._dispatch(text[start:stop], set())
            position = stop + 1
        return position

    def _dispatch(self, line: str, marked: set[int]) -> None:
        if ("grep " in line or "Test command: " in line) and _QUOTED_COMMAND.search(line):
            return
        state = self.state
        state.line = line
        for index in sorted(marked.union(index for index, _ in self._following)):
            reader = self._readers[index]
            key = index, state.outer_test(reader.name) if reader.per_test else None
            if index not in marked and key not in self._following:
                continue
            if key not in self._copies:
                self._copies[key] = copy.deepcopy(reader), Reading(state, reader.name)
            reader, reading = self._copies[key]
            self._following.discard(key)
            if reader.read_line(line, reading):
                self._following.add(key)
        self._finish_copies_for(
            {t for _, t in self._copies if t and t is not state.current and t.test not in state.running}
        )

    def _finish_copies_for(self, tests: set[TestRecord]) -> None:
        """Finishes those tests' own copies, so that nothing which one test left open affects the next."""
        if not tests:
            return
        state, current, framework = self.state, self.state.current, self.state.framework
        for key in [key for key in self._copies if key[1] in tests]:
            reader, reading = self._copies.pop(key)
            self._following.discard(key)
            test = cast(TestRecord, key[1])
            state.line, state.current, state.exit_status = "", test, int(test.went_wrong)
            state.framework = state.reader_of.get(test.test, framework)
            reader.finish(reading)
        state.current, state.framework, state.exit_status = current, framework, None


def _marked_lines(text: str, marker: Marker, start: int, end: int, index: int) -> Iterator[tuple[Span, int]]:
    """Yields each line with the marker. A piece of a long line stops before the next match, so each is read once."""
    pattern = _literal(marker) if isinstance(marker, str) else marker
    search = pattern.search_lines if isinstance(pattern, UserPattern) else pattern.search
    match = search(text, 0)
    previous_end = 0
    while match and match.start() < end:
        first, last = _line_around(text, match.start())
        starts_a_line = text[first - 1] == "\n" if first else not start
        if starts_a_line and text[last : last + 1] == "\n":
            following = search(text, last + 1)
        else:
            following = search(text, max(match.end(), match.start() + 1))
            first, last = max(first, previous_end), min(last, following.start() if following else last)
        if match.start() >= start:
            yield (first, last), index
        previous_end = match.end()
        match = following


@cache
def _literal(marker: str) -> re.Pattern[str]:
    return re.compile(re.escape(marker))


def _line_around(text: str, position: int) -> Span:
    earliest = max(0, position - LINE_CHARACTERS)
    start = text.rfind("\n", earliest, position) + 1 or earliest
    stop = text.find("\n", position, position + LINE_CHARACTERS)
    if stop < 0 or stop - start > LINE_CHARACTERS:
        start = max(start, position - _LEAD_CHARACTERS)
    return start, stop if stop >= 0 else min(len(text), position + LINE_CHARACTERS)

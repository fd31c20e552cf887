"""A case's own patterns: fail_on, pass_on, skip_on, metrics and count."""

import re
from contextlib import suppress
from typing import TYPE_CHECKING

from regress.errors import InputError
from regress.model import Command, Outcome
from regress.outputs.base import OutputReader, Reading
from regress.patterns import UserPattern

if TYPE_CHECKING:
    from regex import Match

_SHOWN_CHARACTERS = 200  # How much of a matching line goes into the message.


class PatternReader(OutputReader):
    name = "patterns"

    def __init__(self, command: Command) -> None:
        self._fail_on = tuple(map(_compile, command.fail_on))
        self._skip_on = tuple(map(_compile, command.skip_on))
        self._metrics = {name: _compile(each.pattern) for name, each in command.metrics.items() if each.pattern}
        self.missing = [_compile(pattern) for pattern in command.pass_on]
        self.markers = (*self._fail_on, *self._skip_on, *self.missing, *self._metrics.values())
        self.metric_owners = dict.fromkeys(self._metrics, self.name)

    def read_line(self, line: str, reading: Reading) -> None:
        for outcome, patterns in ((Outcome.FAIL, self._fail_on), (Outcome.SKIP, self._skip_on)):
            for pattern in patterns:
                if match := pattern.search(line):
                    reading.report(outcome, _excerpt(match))
        self.missing = [pattern for pattern in self.missing if not pattern.search(line)]
        for name, pattern in self._metrics.items():
            for match in pattern.find_all(line):
                with suppress(ValueError):
                    reading.metric(name, float(_number(match)))


class CountReader(OutputReader):
    """Hits and trials counted inside the program. The figures of several matches add up."""

    name = "count"

    def __init__(self, pattern: str) -> None:
        self._pattern = _compile(pattern)
        self.markers = (self._pattern,)

    def read_line(self, line: str, reading: Reading) -> None:
        for match in self._pattern.find_all(line):
            hits, trials = (_ungrouped(match[group] or "") for group in "kn")
            if re.fullmatch(r"\d{1,15} \d{1,15}", f"{hits} {trials}") and int(hits) <= int(trials):
                reading.count(int(hits), int(trials))
            else:
                reading.report(Outcome.ERROR, f"count needs whole numbers, k at most n: {_excerpt(match)}")


def check_patterns(command: Command) -> None:
    """Refuses a pattern that spans lines. It would never match, so every attempt would pass."""
    metrics = (metric.pattern for metric in command.metrics.values())
    for pattern in (*command.fail_on, *command.pass_on, *command.skip_on, *metrics, command.count or ""):
        tokens = re.findall(r"\[(?:\\.|[^\]])+\]|\\.|\n", pattern)
        if {"\\n", "\n"} & set(tokens) and not pattern.startswith("(?x"):
            raise InputError(f"{pattern!r} holds a newline, but output is matched a line at a time; use ^ and $")


def _compile(pattern: str) -> UserPattern:
    return UserPattern(pattern, re.MULTILINE)


def _excerpt(match: "Match[str]") -> str:
    line = match.string
    return line if len(line) <= _SHOWN_CHARACTERS else line[match.start() :][:_SHOWN_CHARACTERS]


def _number(match: "Match[str]") -> str:
    return _ungrouped(next((group for group in match.groups() if group is not None), match[0]))


def _ungrouped(number: str) -> str:
    return re.sub(r",(?=\d{3}(?!\d))", "", number)

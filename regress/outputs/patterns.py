"""A case's own patterns: fail_on, pass_on, skip_on, metrics and count."""

import re
from contextlib import suppress

from regress.errors import InputError
from regress.model import Command, Outcome
from regress.outputs.base import OutputReader, Reading

_SHOWN_CHARACTERS = 200  # Of the line around a match.


class PatternReader(OutputReader):
    name = "patterns"

    def __init__(self, command: Command) -> None:
        self._fail_on = tuple(_compile("fail_on", pattern) for pattern in command.fail_on)
        self._skip_on = tuple(_compile("skip_on", pattern) for pattern in command.skip_on)
        self.missing = [_compile("pass_on", pattern) for pattern in command.pass_on]
        self._metrics = {
            name: _compile(f"metrics.{name}", metric.pattern)
            for name, metric in command.metrics.items()
            if metric.pattern
        }
        self._count = () if command.count is None else (_compile("count", command.count),)
        if any(not {"k", "n"} <= set(pattern.groupindex) for pattern in self._count):
            raise InputError(
                f"count: {command.count!r} needs groups k and n, as in '(?P<k>\\d+) of (?P<n>\\d+) failed'"
            )
        self.markers = (*self._fail_on, *self._skip_on, *self.missing, *self._metrics.values(), *self._count)
        self.counted = False
        self.metric_owners = dict.fromkeys(self._metrics, self.name)

    def read_line(self, line: str, reading: Reading) -> None:
        for outcome, patterns in ((Outcome.FAIL, self._fail_on), (Outcome.SKIP, self._skip_on)):
            for pattern in patterns:
                if match := pattern.search(line):
                    reading.report(outcome, _excerpt(match))
        self.missing = [pattern for pattern in self.missing if not pattern.search(line)]
        for name, pattern in self._metrics.items():
            for match in pattern.finditer(line):
                with suppress(ValueError):
                    reading.metric(name, float(_number(match)))
        for pattern in self._count:
            for match in pattern.finditer(line):
                self.counted = True
                _count(match, reading)


def _compile(key: str, pattern: str) -> re.Pattern[str]:
    try:
        return re.compile(pattern, re.MULTILINE)
    except re.error as error:
        raise InputError(f"{key}: {pattern!r} is not a regular expression: {error}") from error


def _excerpt(match: re.Match[str]) -> str:
    line = match.string
    return line if len(line) <= _SHOWN_CHARACTERS else line[match.start() :][:_SHOWN_CHARACTERS]


def _number(match: re.Match[str]) -> str:
    return _ungrouped(next((group for group in match.groups() if group is not None), match[0]))


def _ungrouped(number: str) -> str:
    return re.sub(r",(?=\d{3}(?!\d))", "", number)


def _count(match: re.Match[str], reading: Reading) -> None:
    hits, trials = (_ungrouped(match[group] or "") for group in "kn")
    if re.fullmatch(r"\d{1,15} \d{1,15}", f"{hits} {trials}") and int(hits) <= int(trials):
        reading.count(int(hits), int(trials))
    else:
        reading.report(Outcome.ERROR, f"count: k and n must be whole numbers, k at most n: {_excerpt(match)}")

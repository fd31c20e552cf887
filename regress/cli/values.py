"""The types of option values: rates, durations, counts and runs to resume."""

import math
import re
from typing import Any

import click

from regress.engine.settings import Resume
from regress.errors import InputError

LATEST = "latest"  # The word for the latest run, after --resume.
_UNIT_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "min": 60, "h": 3600, "d": 86_400}
_SPAN = r"(\d+\.?\d*|\.\d+) *(ms|min|s|m|h|d) *"


class _Rate(click.ParamType[float]):
    name = "rate"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        from regress.flaky.intervals import parse_rate

        try:
            return value if isinstance(value, float) else parse_rate(value)
        except InputError as error:
            self.fail(str(error), param, ctx)


class _Duration(click.ParamType[float]):
    """Converts 90, 30m or 1h30m to seconds."""

    name = "duration"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> float:
        text = str(value).strip().lower()
        if re.fullmatch(r"[\d.]+", text):
            text += "s"
        seconds = sum(float(number) * _UNIT_SECONDS[unit] for number, unit in re.findall(_SPAN, text))
        if not (re.fullmatch(f"(?:{_SPAN})+", text) and 0 < seconds < math.inf):
            self.fail(f"{value!r} is not a length of time: write 90s, 30m or 2h", param, ctx)
        return seconds


def parse_resume(text: str) -> Resume:
    if text != LATEST and not re.fullmatch("[0-9]{1,18}", text):
        raise InputError(f"--resume: {text!r} is not the number of a run; `regress history` lists the runs")
    return Resume(None if text == LATEST else int(text))


class _Shard(click.ParamType[tuple[int, int]]):
    name = "shard"

    def convert(self, value: Any, param: click.Parameter | None, ctx: click.Context | None) -> tuple[int, int]:
        parts = re.fullmatch(r" *([0-9]{1,9}) */ *([0-9]{1,9}) *", value)
        if not (parts and 1 <= int(parts[1]) <= int(parts[2])):
            self.fail(f"{value!r} is not a shard: write I/N, from 1/4 to 4/4", param, ctx)
        return int(parts[1]), int(parts[2])


SHARD = _Shard()
RATE = _Rate()
DURATION = _Duration()
COUNT = click.IntRange(min=1)

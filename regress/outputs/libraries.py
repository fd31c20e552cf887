"""The programs of ROCm's kernel libraries. Several exit 0 after printing that their results are wrong."""

import csv
import re
from contextlib import suppress

from regress.model import Outcome
from regress.outputs.base import OutputReader, Reading
from regress.outputs.prefixes import LINE_START

_NUMBER = r"[-+]?(?:\d+\.?\d*(?:e[-+]?\d+)?|inf|nan)"
_LOWER_IS_BETTER = {"ms", "us"}


def _keep_best(name: str, text: str, reading: Reading) -> None:
    """A profiler prints a figure for each instance. Zero means that nothing was timed."""
    with suppress(ValueError):
        if (value := float(text)) > 0:
            reading.metric(name, value, keep=min if name in _LOWER_IS_BETTER else max)


class CkReader(OutputReader):
    """Composable Kernel's examples, its tests and ckProfiler."""

    name = "ck"
    markers = (
        "Incorrect results",
        "max err: ",
        "valid:",
        "fication result is",
        "Perf:",
        "not support this problem",
    )

    _WRONG = re.compile(
        r"(?<!\b0 )(?<!No )Incorrect results(?! ?[:=] ?0\b(?!\.))|\bvalid:n\b|fication result is: ?fail"
    )
    # Other programs print a largest error when all is well, so CK's must have its line to itself.
    _LARGEST_ERROR = re.compile(rf"{LINE_START}\s*max err: ({_NUMBER})(\s*$|, number of errors: [1-9])")
    _RIGHT = re.compile(r"\bvalid:y\b|fication result is: ?correct")
    _FIGURE = re.compile(rf"(?<![\w.])({_NUMBER}) (ms|TFlops|GB/s)")

    def read_line(self, line: str, reading: Reading) -> None:
        largest = self._LARGEST_ERROR.search(line)
        if self._WRONG.search(line) or (largest and (largest[2].strip() or float(largest[1]) != 0)):
            reading.report(Outcome.FAIL, f"Incorrect results\n{line.strip()}")
        elif "does not support this problem" in line:
            reading.unsupported(line.strip())
        is_timing = ("Perf:" in line or "valid:" in line) and "Best Perf" not in line
        figures = self._FIGURE.findall(line) if is_timing else []
        if figures or self._RIGHT.search(line):
            reading.report(Outcome.PASS)
        for figure, unit in figures:
            _keep_best(unit.lower().replace("/", "_per_"), figure, reading)


class HipblasltReader(OutputReader):
    name = "hipblaslt-bench"
    markers = ("transA,transB,", "NO solution found")
    per_test = True

    _METRICS = (("hipblaslt-Gflops", "gflops"), ("hipblaslt-GB/s", "gb_per_s"), ("us", "us"))

    def __init__(self) -> None:
        self._columns: list[str] = []

    def read_line(self, line: str, reading: Reading) -> bool:
        cells = [cell.strip() for cell in line.split(",")]
        columns, self._columns = self._columns, []
        if "transA,transB," in line:
            self._columns = cells
        elif "NO solution found" in line:
            reading.unsupported("hipBLASLt has no solution for this problem")
        elif len(cells) >= len(columns) > 0:
            self._read_row(dict(zip(columns, cells, strict=False)), reading)
        else:
            self._columns = columns  # A warning stands between the header and its row.
        return bool(self._columns)

    def _read_row(self, row: dict[str, str], reading: Reading) -> None:
        errors = {column: row[column] for column in ("norm_error", "atol", "rtol") if column in row}
        if {"failed", "nan", "-nan"} & set(errors.values()):
            details = ", ".join(f"{column} {value}" for column, value in errors.items())
            reading.report(Outcome.FAIL, f"hipblaslt-bench's validation failed\n{details}")
        for column, name in self._METRICS:
            if column in row:
                reading.report(Outcome.PASS)
                _keep_best(name, row[column], reading)


class TensileReader(OutputReader):
    name = "tensilelite"
    markers = (" incorrect values in ", ",validation,", ",PASSED,", ",FAILED,", ",NO_CHECK,")

    _INCORRECT = re.compile(r"Found (\d+) incorrect values in \d+ total values compared")
    _MESSAGE = "TensileLite found incorrect values"

    def __init__(self) -> None:
        self._columns: list[str] = []

    def read_line(self, line: str, reading: Reading) -> None:
        if found := self._INCORRECT.search(line):
            wrong = found[1].strip("0")
            reading.report(*(Outcome.FAIL, f"{self._MESSAGE}\n{found[0]}") if wrong else (Outcome.PASS, ""))
        elif "problem-progress," in line:
            self._columns = line.split(",")
        elif self._columns:
            row = dict(zip(self._columns, next(csv.reader([line])), strict=False))
            reading.report(*(Outcome.FAIL, self._MESSAGE) if ",FAILED," in line else (Outcome.PASS, ""))
            _keep_best("us", row.get("time-us", ""), reading)
            _keep_best("gflops", row.get("gflops", ""), reading)

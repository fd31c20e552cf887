"""The programs of ROCm's kernel libraries. Several exit 0 after printing that their results are wrong."""

import csv
import math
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
        *("Incorrect results", "max err: ", "valid:", "fication result is", "Perf:"),
        *("not support this problem", "ound 0 instances"),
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
        elif "does not support this problem" in line or re.search(r"\b[Ff]ound 0 instances", line):
            reading.unsupported(line.strip())
        is_timing = ("Perf:" in line or "valid:" in line) and "Best Perf" not in line
        figures = self._FIGURE.findall(line) if is_timing else []
        if figures or self._RIGHT.search(line):
            reading.report(Outcome.PASS)
        for figure, unit in figures:
            _keep_best(unit.lower().replace("/", "_per_"), figure, reading)


class AiterReader(OutputReader):
    """aiter's op tests only log each comparison. A "warning!" is a share of wrong values that the test allows."""

    name = "aiter"
    markers = ("[checkAllclose ",)

    def read_line(self, line: str, reading: Reading) -> None:
        if found := re.search(r"\[checkAllclose (.*?) (failed|catastrophic|passed|warn?ing)[!~]", line):
            if found[2] in ("failed", "catastrophic"):
                label = line[: found.start()].rpartition("[aiter]")[2].strip()
                reading.report(Outcome.FAIL, f"checkAllclose failed: {label}\n{line.strip()}")
            else:
                reading.report(Outcome.PASS)


class BenchReader(OutputReader):
    """hipblaslt-bench or rocblas-bench. Each prints a CSV header and a row, and exits 0 whatever the error norm."""

    per_test = True

    def __init__(self, library: str, *other_markers: str) -> None:
        self.name = f"{library}-bench"
        self._metrics = {f"{library}-Gflops": "gflops", f"{library}-GB/s": "gb_per_s", "us": "us"}
        self._header_marker = f"{library}-G"
        self.markers = (self._header_marker, *other_markers)
        self._columns: list[str] = []

    def read_line(self, line: str, reading: Reading) -> bool:
        cells = [cell.strip() for cell in line.split(",")]
        columns, self._columns = self._columns, []
        if self._header_marker in line and "us" in cells:
            self._columns = cells
        elif "NO solution found" in line:
            reading.unsupported("hipBLASLt has no solution for this problem")
        elif len(cells) >= len(columns) > 0:
            self._read_row(dict(zip(columns, cells, strict=False)), reading)
        else:
            self._columns = columns  # A warning stands between the header and its row.
        return bool(self._columns)

    def _read_row(self, row: dict[str, str], reading: Reading) -> None:
        errors = {column: row[column] for column in row if column.startswith(("norm_error", "atol", "rtol"))}
        norms = [float(text) for name, text in errors.items() if "norm" in name and re.fullmatch(_NUMBER, text)]
        for norm in norms:
            reading.metric("norm_error", norm, keep=max)
        if {"failed", "nan", "-nan"} & set(errors.values()) or not all(map(math.isfinite, norms)):
            details = ", ".join(f"{column} {value}" for column, value in errors.items())
            reading.report(Outcome.FAIL, f"{self.name}'s validation failed\n{details}")
        for column, name in self._metrics.items():
            if column in row:
                reading.report(Outcome.PASS)
                _keep_best(name, row[column], reading)


class TensileReader(OutputReader):
    name = "tensilelite"
    markers = (
        *(" incorrect values in ", ",validation,", ",PASSED,", ",FAILED", ",NO_CHECK,", ",INVALID,"),
        *(",DID_NOT_SATISFY_ASSERTS,", ",WRONG_HARDWARE,"),
    )

    _INCORRECT = re.compile(r"Found (\d+) incorrect values in \d+ total values compared")
    _MESSAGE = "TensileLite found incorrect values"

    def __init__(self) -> None:
        self._columns: list[str] = []

    def read_line(self, line: str, reading: Reading) -> None:
        if found := self._INCORRECT.search(line):
            wrong = found[1].strip("0")
            reading.report(Outcome.FAIL if wrong else Outcome.PASS, f"{self._MESSAGE}\n{found[0]}" if wrong else "")
        elif "problem-progress," in line:
            self._columns = line.split(",")
        elif self._columns:
            self._read_row(line, reading)

    def _read_row(self, line: str, reading: Reading) -> None:
        if unfit := re.search(",(DID_NOT_SATISFY_ASSERTS|WRONG_HARDWARE),", line):
            reading.unsupported(f"no Tensile solution fits this problem: {unfit[1]}")
        elif ",INVALID," in line:
            reading.report(Outcome.FAIL, "a Tensile solution threw an exception: INVALID")
        elif ",FAILED" in line:
            reading.report(Outcome.FAIL, self._MESSAGE)
        else:
            reading.report(Outcome.PASS)
        row = dict(zip(self._columns, next(csv.reader([line])), strict=False))
        _keep_best("us", row.get("time-us", ""), reading)
        _keep_best("gflops", row.get("gflops", ""), reading)

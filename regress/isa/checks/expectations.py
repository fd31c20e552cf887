"""What a suite expects of a kernel beside the rules: limits on its measures, and FileCheck patterns."""

import re
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path

from regress.errors import InputError, MachineError, suggestion
from regress.isa.checks.checking import KernelReport
from regress.isa.findings import Finding
from regress.isa.measures import COUNTED, PLACEMENT, RESOURCES
from regress.model import Limit

FILECHECK_SECONDS = 60  # It needs well under one, unless a pattern backtracks without end.
_MISMATCH = 1  # FileCheck exits with 2 where it cannot read the patterns.


def check_names(counts: Mapping[str, str], limits: Mapping[str, Limit]) -> None:
    for name in counts:
        if name in RESOURCES or name in COUNTED or PLACEMENT.fullmatch(name) or "." in name:
            raise InputError(f"check.counts: {name!r} is taken, or has a dot in it; choose another name")
    known = [*RESOURCES, *COUNTED, *counts]
    for name, limit in limits.items():
        if name not in known and not PLACEMENT.fullmatch(name):
            hint = suggestion(name, [*known, "loop1_barrier1_between"])
            raise InputError(f"check.limits: there is no measure {name!r}; {hint}")
        if limit.min is None and limit.max is None:
            raise InputError(f"check.limits.{name}: give `min`, `max` or both")
        if limit.min is not None and limit.max is not None and limit.min > limit.max:
            raise InputError(f"check.limits.{name}: `min` is above `max`; swap them")


def broken_limits(report: KernelReport, limits: Mapping[str, Limit]) -> Iterator[Finding]:
    for name, limit in limits.items():
        value = report.measures.get(name)
        partial = report.is_partial and name not in RESOURCES
        if partial and (value is None or limit.max is None or value <= limit.max):
            continue  # The missing instructions may be in the code that could not be followed.
        if value is None:
            side, message = "missing", f"there is no {name}: no such loop has a barrier among matrix instructions"
        elif limit.min is not None and value < limit.min:
            side, message = "below its limit", f"{name} is {value:,}, and the least allowed is {limit.min:,.15g}"
        elif limit.max is not None and value > limit.max:
            side, message = "above its limit", f"{name} is {value:,}, and the most allowed is {limit.max:,.15g}"
        else:
            continue
        key = f"limit:{report.name}:{name}:{side}"
        yield Finding("limit", "certain", None, message, report.name, key, f"{name} is {side}")


def filecheck_mismatch(filecheck: str | None, patterns: str, lines: list[str], kernel: str) -> Finding | None:
    """Raises `InputError` for patterns that FileCheck cannot read."""
    # Neither ROCm nor conda-forge's compilers come with FileCheck. Its Python port takes most patterns.
    program = [filecheck, "--dump-input=never"] if filecheck else [sys.executable, "-m", "filecheck"]
    with tempfile.TemporaryDirectory(prefix="regress-") as folder:
        Path(folder, "patterns").write_text(patterns, encoding="utf-8")
        try:
            done = subprocess.run(
                [*program, "--allow-empty", "patterns"],
                cwd=folder,
                input="".join(f"{line}\n" for line in lines),
                capture_output=True,
                encoding="utf-8",
                errors="replace",
                check=False,
                timeout=FILECHECK_SECONDS,
            )
        except OSError as error:
            raise MachineError(f"cannot run {program[0]}: {error.strerror}") from error
        except subprocess.TimeoutExpired as error:
            raise InputError(f"check.filecheck: matching took over {FILECHECK_SECONDS} s; simplify it") from error
    if not done.returncode:
        return None
    fault = re.search(r"^(?:patterns:(\d+):(?:\d+:)? )?error: (.*)", done.stderr, re.MULTILINE)
    if done.returncode != _MISMATCH or not fault or fault[2].startswith("Malformed"):
        line = f"line {fault[1]}: " if fault and fault[1] else ""
        raise InputError(f"check.filecheck: {line}{fault[2] if fault else done.stderr.strip()}")
    pattern = patterns.split("\n")[int(fault[1]) - 1].strip() if fault[1] else fault[2]
    message = f"{fault[2]}, at `{pattern}`"
    key = f"filecheck:{kernel}:{fault[1]}"
    summary = f"`{pattern}` does not hold"
    return Finding("filecheck", "certain", None, message, kernel, key, summary, context=done.stderr.rstrip())

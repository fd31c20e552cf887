"""The reports of the rocjitsu emulator. A race or a hazard never changes its exit status."""

import json
import re
from collections.abc import Sequence
from pathlib import Path

from regress.errors import InputError
from regress.model import Outcome
from regress.outputs.base import OutputReader, Reading
from regress.outputs.prefixes import LINE_START

REPORT_LINES = 40  # How many lines of a report go into its message.

_HEADER = re.compile(r"(?:^|\s)(RACE|HAZARD) (\w+=.*)")
_OWN_FAILURE = re.compile(rf"{LINE_START}(rocjitsu: .*)")


class RocjitsuReader(OutputReader):
    name = "rocjitsu"
    markers = ("RACE ", "HAZARD ", "rocjitsu")
    per_test = True

    def __init__(self) -> None:
        self._report: list[str] = []
        self._complaint = ""

    def read_line(self, line: str, reading: Reading) -> bool:
        if header := _HEADER.search(line):
            self._end_report(reading)
            self._report = [_name_of(header[1], header[2]), header[0].strip()]
        elif self._report:
            if "END_RACE" in line or "END_HAZARD" in line or len(self._report) >= REPORT_LINES:
                self._end_report(reading)
            else:
                self._report.append(line)
        elif "[rocjitsu] Kernel dispatch" in line:  # Only the race detector logs one.
            reading.evidence("race_detector", True)
        elif complaint := _OWN_FAILURE.search(line):
            self._complaint = complaint[1]
        return bool(self._report)

    def finish(self, reading: Reading) -> None:
        self._end_report(reading)
        if self._complaint and reading.exit_status != 0:
            reading.report(Outcome.ERROR, self._complaint)

    def _end_report(self, reading: Reading) -> None:
        if self._report:
            reading.report(Outcome.FAIL, "\n".join(self._report))
        self._report = []


def _name_of(kind: str, header: str) -> str:
    keys = dict(re.findall(r"(\w+)=(\S+)", header))
    fault = f"{keys.get('type') or keys.get('checker', '')} {kind.lower()}".strip()
    return f"rocjitsu's report: {fault}" + (f" in {keys['kernel']}" if "kernel" in keys else "")


def asks_for_race_detector(launcher: Sequence[str], cwd: str) -> bool:
    """Whether the launcher's configuration turns the detector on. Raises `InputError` if its reports are hidden."""
    if "--config" not in launcher[:-1] or not any(Path(w).name in ("rocjitsu", "mirage") for w in launcher):
        return False
    path = Path(cwd, launcher[launcher.index("--config") + 1])
    try:
        config = json.loads(path.read_bytes())
        is_on = "race" in config.get("plugins", {})
        sinks = config.get("sinks", {}).get("types", ["stderr"])
    except (OSError, ValueError, AttributeError, TypeError):
        return False  # The launcher itself says what is wrong with its file.
    if is_on and not {"stderr", "stdout"} & set(sinks):
        raise InputError(f'{path}: race reports go only to a file, where none would count; add "stderr" to sinks.types')
    return is_on

"""Reads what the simulated HIP runtime reports. native/hip/report.cpp writes it.

Each process that uses the runtime has a file in the report folder: a header of counters, which it keeps up to date
in shared memory, and then a line of JSON for each record. So nothing is lost if the process dies.
"""

import re
import struct
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

import msgspec

from regress.model import Record
from regress.sim.program import Race, Unreached

# The line that the runtime prints on stderr for each event. Its place in the output shows which test was running.
# If stderr is the pipe with the inode $REGRESS_HIP_OUTPUT, such a line, ending in "launch", also marks where work was
# submitted.
ANNOUNCEMENT = re.compile(r"\[regress (?P<id>\d+\.\d+)\] ")

_HEADER = struct.Struct("<5Q")


class Event(Record, tag=True):
    """`crash` and `hang` are the kernel's fault. `not_modelled` and `error` are not, and `machine` is the host's."""

    id: str  # As in its announcement.
    kind: Literal["race", "crash", "hang", "not_modelled", "error", "machine"]
    message: str  # Its first line names the fault. For a race it is the race's text.
    time: int  # In nanoseconds of the monotonic clock.
    kernel: str = ""  # Its symbol.
    test: str = ""  # The node id of the pytest test that made the call.
    submitted: str = ""  # The id of the line that marks where the call was made, as its work may run much later.
    race: Race | None = None


class KernelUse(Record, tag=True):
    """One process's launches of a kernel. If the process died, later launches may be missing."""

    id: int
    kernel: str
    launches: int
    instructions: int  # In the kernel's own function.
    reached: int
    unreached: list[Unreached]
    stale_load: str = ""  # The last load that saw an old value in a cache.


class Refusal(Record, tag=True):
    """A launch with <<<>>> that HIP refused. A later record with no status says that the thread read the error."""

    thread: int
    kernel: str  # Its symbol, or empty if the runtime does not know the kernel.
    status: str


class _TestLaunched(Record, tag="TestLaunched"):
    test: str


class Report(NamedTuple):
    processes: int  # Those that called the runtime.
    launches: int  # Those that began to run.
    executed: int  # Instructions, by all waves together.
    events: list[Event]  # In order of time.
    kernels: list[KernelUse]
    tests: set[str]  # The pytest tests that launched something.
    unread_refusals: list[Refusal]


class _Counters(NamedTuple):
    pid: int
    launches: int
    executed: int
    busy_nanoseconds: int
    busy_since: int  # 0 unless the process is simulating or decoding.


_Record = Event | KernelUse | Refusal | _TestLaunched
_RECORD = msgspec.json.Decoder(_Record)


def read_report(folder: Path) -> Report:
    counters, events, kernels, refusals, tests = [], [], {}, {}, set()
    for path, header in _files(folder):
        counters.append(header)
        for record in _records(path, _HEADER.size)[0]:
            match record:
                case Event():
                    events.append(record)
                case KernelUse():
                    kernels[path, record.id] = record
                case Refusal():
                    refusals[path, record.thread] = record
                case _TestLaunched():
                    tests.add(record.test)
    launches, executed = sum(each.launches for each in counters), sum(each.executed for each in counters)
    events.sort(key=lambda event: event.time)
    unread = [refusal for refusal in refusals.values() if refusal.status]
    return Report(len(counters), launches, executed, events, list(kernels.values()), tests, unread)


class EventStream:
    """Reads the events of a report while it grows."""

    def __init__(self, folder: Path) -> None:
        self._folder = folder
        self._offsets: dict[Path, int] = {}

    def take(self) -> list[Event]:
        """The events of all processes since the last call, in order of time."""
        events = []
        for path in self._folder.iterdir():
            records, self._offsets[path] = _records(path, self._offsets.get(path, _HEADER.size))
            events += [record for record in records if isinstance(record, Event)]
        return sorted(events, key=lambda event: event.time)


def seconds_simulating(folder: Path) -> float:
    """The time that all processes have spent simulating and decoding so far, including launches under way."""
    total = 0
    for _, counters in _files(folder):
        total += counters.busy_nanoseconds
        if counters.busy_since and _is_running(counters.pid):
            total += time.monotonic_ns() - counters.busy_since
    return total / 1e9


def _files(folder: Path) -> Iterator[tuple[Path, _Counters]]:
    for path in sorted(folder.iterdir()):
        with path.open("rb") as file:
            header = file.read(_HEADER.size)
        if len(header) == _HEADER.size:
            yield path, _Counters(*_HEADER.unpack(header))


def _records(path: Path, offset: int) -> tuple[list[_Record], int]:
    """The records from that offset on, and the offset after them. The last line may be unfinished, and is left."""
    with path.open("rb") as file:
        file.seek(offset)
        lines, newline, _ = file.read().rpartition(b"\n")
    return _RECORD.decode_lines(lines.decode(errors="replace")), offset + len(lines + newline)


def _is_running(pid: int) -> bool:
    with suppress(OSError):
        return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1] not in b"ZX"
    return False

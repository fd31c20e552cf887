"""The coordinator's view of one Dask worker, and the course of one batch on it."""

import threading
import uuid
from collections import deque
from collections.abc import Callable, Iterable, Mapping
from typing import Any

from regress.cache import read_blob
from regress.engine.cluster import station
from regress.engine.cluster.connection import WorkerLost
from regress.engine.cluster.station import Fit, Report
from regress.engine.executor import Tasks
from regress.model import Attempt, JobKey, Record, Request

PART_BYTES = 8 << 20  # A large blob must not keep the scheduler from passing on other calls.


class Member:
    def __init__(
        self, address: str, host: str, threads: int, call: Callable[..., Any], retired: dict[str, str]
    ) -> None:
        self.address = address
        self.host = host
        self.call = call
        self.retired = retired  # What is wrong with each GPU, shared by the workers of one host.
        self.fits: dict[JobKey, Fit] = {}
        self.gpus: set[str] = set()  # That any job so far would use.
        self.stations: list[str] = []  # Those that have been used.
        self.busy: set[str] = set()
        self._threads = threads
        self._blobs: set[str] = set()
        self._sending = threading.Lock()

    def __str__(self) -> str:
        return f"{self.address} on {self.host}"

    @property
    def slots(self) -> int:
        return min(self._threads, max(1, len(self.gpus - self.retired.keys()))) if self.gpus else self._threads

    def assess(self, requests: Mapping[JobKey, Request]) -> None:
        if new := [key for key in requests if key not in self.fits]:
            fits = self.call(station.assess, [requests[key] for key in new])
            self.fits.update(zip(new, fits, strict=True))
            self.gpus.update(*(fit.gpus for fit in fits))

    def take_station(self) -> str:
        if len(self.busy) == len(self.stations):
            self.stations.append(uuid.uuid4().hex)
        name = next(name for name in self.stations if name not in self.busy)
        self.busy.add(name)
        return name

    def send_blobs(self, name: str, requests: Iterable[Request]) -> None:
        wanted = {digest for request in requests for digest in request.blobs.values()}
        if wanted <= self._blobs:
            return
        with self._sending:
            for digest in self.call(station.missing_blobs, list(wanted - self._blobs)):
                data = read_blob(digest)
                for offset in range(0, len(data) or 1, PART_BYTES):
                    end = offset + PART_BYTES
                    self.call(station.receive_blob, name, offset, data[offset:end], end >= len(data))
            self._blobs |= wanted


class Update(Record):
    member: Member
    station: str
    report: Report
    loss: str = ""  # Why the batch was cut short.
    started: bool = True


class Errand(threading.Thread):
    """Passes on only whole orders, so that a pair that loses its worker is run again as a pair."""

    def __init__(
        self,
        member: Member,
        batch: list[Tasks],
        requests: Mapping[JobKey, Request],
        tell: Callable[[Update], None],
    ) -> None:
        super().__init__(daemon=True)
        self.stop = threading.Event()
        self._member, self.station = member, member.take_station()
        self._orders, self._requests, self._tell = deque(batch), requests, tell
        self._retired = dict(member.retired)
        self._held: list[Attempt] = []
        self._under_way = False

    def run(self) -> None:
        try:
            self._member.send_blobs(self.station, self._requests.values())
            self._member.call(station.start, self.station, list(self._orders), self._requests, self._retired)
            self._under_way = True
            while not self._pass_on(self._next_report()):
                pass
        except Exception as error:  # Whatever it is, the coordinator must not be left waiting.
            report = Report([], list(self._orders), True, {}, [])
            self._tell(Update(self._member, self.station, report, str(error), self._under_way))

    def _next_report(self) -> Report:
        if self.stop.is_set():
            return Report(self._member.call(station.close, self.station), [], True, {}, [])
        report: Report | None = self._member.call(station.collect, self.station)
        if report is None:
            raise WorkerLost(f"it heard nothing from this host for {station.SILENCE_SECONDS:g} s")
        return report

    def _pass_on(self, report: Report) -> bool:
        """Whether the batch is over."""
        self._held += report.attempts
        whole = 0
        while self._orders and whole + len(self._orders[0]) <= len(self._held):
            whole += len(self._orders.popleft())
        count = len(self._held) if report.batch_over else whole
        attempts, self._held = self._held[:count], self._held[count:]
        passed = Report(attempts, report.returned, report.batch_over, report.retired, report.announcements)
        self._tell(Update(self._member, self.station, passed))
        return report.batch_over

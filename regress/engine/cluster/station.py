"""What runs inside a Dask worker. A station is one slot of that host, lent to a coordinator while it calls."""

import asyncio
import hashlib
import logging
import os
import pickle
import threading
import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from importlib.metadata import version

from regress.cache import has_blob, store_blob
from regress.engine.events import Listener
from regress.engine.executor import Tasks
from regress.engine.local import LocalExecutor, this_host
from regress.engine.placing import place_for
from regress.engine.settings import Settings
from regress.errors import RegressError
from regress.model import Attempt, Command, JobKey, Launch, Record, Request, Result
from regress.plugins.manager import runners
from regress.runners.base import Runner
from regress.runners.hip.gpus import forget_surveys, survey

POLL_SECONDS = 0.1  # The longest that a call waits for a batch to end.
SILENCE_SECONDS = 5.0  # Without a call for this long the coordinator is taken for dead, and its attempt is killed.

_threads = ThreadPoolExecutor(1024, "regress")  # One for each station, which mostly waits.
_lock = threading.Lock()
_stations: dict[str, "_Station"] = {}
_uploads: dict[str, list[bytes]] = {}

# Dask would log each call, ten times a second.
logging.getLogger("distributed.worker").addFilter(lambda record: record.args != ("serve",))


class Fit(Record):
    """Whether a worker can run a request."""

    obstacle: str = ""
    gpus: frozenset[str] = frozenset()


class Report(Record):
    attempts: list[Attempt]
    returned: list[Tasks]
    batch_over: bool
    retired: dict[str, str]
    announcements: list[str]


async def serve(call: bytes) -> bytes:
    """Calls one of this module's functions away from the worker's event loop. The scheduler sees only bytes."""
    function, arguments = pickle.loads(call)
    try:
        answer = await asyncio.get_running_loop().run_in_executor(_threads, function, *arguments)
    except RegressError as error:
        answer = error
    except Exception as error:
        answer = RegressError(f"{type(error).__name__}: {error}")
    return pickle.dumps(answer)


def introduce() -> tuple[str, str]:
    """A coordinator's first call: this host's name, and its version of regress."""
    forget_surveys()
    return this_host().host, version("gpu-regress")


def assess(requests: Sequence[Request]) -> list[Fit]:
    known = runners()
    return [_fit(request, known.get(request.runner)) for request in requests]


def _fit(request: Request, runner: Runner | None) -> Fit:
    if runner is None:
        return Fit(f"it lacks the runner {request.runner!r}; install that plugin there")
    case, built = request.case, request.env.get("REGRESS_BUILD_DIR")
    if isinstance(case.body, Launch) and case.body.vary_inputs:
        for path, digest in case.file_digests.items():
            if _digest_of_file(path) != digest:
                return Fit(f"`vary_inputs` reads {path} for each attempt; put the same file there")
    for folder in filter(None, [case.body.cwd, built] if isinstance(case.body, Command) else []):
        if not os.path.isdir(folder):
            return Fit(f"a command needs its folder {folder} there too; share it, or copy it")
    try:
        if isinstance(case.body, Command) or runner.uses_gpu(case):
            prepared = runner.prepare(request)
            if isinstance(prepared, Result):
                return Fit(prepared.message)
        return Fit(gpus=frozenset(gpu.device.id for gpu in place_for(request, runner, survey).gpus))
    except RegressError as error:
        return Fit(str(error))


def _digest_of_file(path: str) -> str | None:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, "sha256").hexdigest()
    except OSError:
        return None


def missing_blobs(digests: Sequence[str]) -> list[str]:
    return [digest for digest in digests if not has_blob(digest)]


def receive_blob(name: str, offset: int, part: bytes, is_last: bool) -> None:
    """It is stored under the digest of what arrived, so a damaged one is never taken for the real one."""
    _uploads[name] = [*(_uploads[name] if offset else []), part]
    if is_last:
        store_blob(b"".join(_uploads.pop(name)))


class _Station(Listener):
    def __init__(self, name: str) -> None:
        self.executor = LocalExecutor([], Settings(slots=1), self)
        self.announcements: list[str] = []
        self.heard = time.monotonic()
        self.in_call = threading.Lock()
        threading.Thread(target=self._watch, args=(name,), daemon=True).start()

    def announce(self, line: str) -> None:
        self.announcements.append(line)

    def _watch(self, name: str) -> None:
        while True:
            time.sleep(POLL_SECONDS)
            with _lock:
                if _stations.get(name) is not self:
                    return
                if not self.in_call.locked() and time.monotonic() - self.heard > SILENCE_SECONDS:
                    del _stations[name]
                    break
        self.executor.close()


def _called(name: str, make: bool = False) -> _Station | None:
    with _lock:
        if make and name not in _stations:
            _stations[name] = _Station(name)
        if station := _stations.get(name):
            station.heard = time.monotonic()
        return station


def start(name: str, batch: list[Tasks], requests: Mapping[JobKey, Request], retired: dict[str, str]) -> None:
    station = _called(name, make=True)
    assert station is not None
    with station.in_call:
        station.executor.retired |= retired
        station.executor.submit(batch, requests)
        station.heard = time.monotonic()


def collect(name: str) -> Report | None:
    """None where the station has been closed for want of calls."""
    if (station := _called(name)) is None:
        return None
    executor, deadline = station.executor, time.monotonic() + POLL_SECONDS
    attempts: list[Attempt] = []
    returned: list[Tasks] = []
    with station.in_call:
        while executor.busy and (left := deadline - time.monotonic()) > 0:
            news = executor.collect(left)
            attempts += news.attempts
            returned += news.returned
        announcements, station.announcements = station.announcements, []
        station.heard = time.monotonic()
        return Report(attempts, returned, not executor.busy, dict(executor.retired), announcements)


def close(name: str) -> list[Attempt]:
    with _lock:
        station = _stations.pop(name, None)
    if station is None:
        return []
    with station.in_call:
        return station.executor.close()

"""The connection to a Dask scheduler. It never blocks, because a frozen scheduler or worker would block it for ever."""

import asyncio
import ipaddress
import logging
import threading
import time
import uuid
from collections.abc import Callable, Coroutine
from concurrent.futures import Future
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

import dask.config
import dask.utils
import distributed

from regress.engine.cluster import tasks
from regress.errors import InputError, MachineError

POLL_SECONDS = 0.5  # Between looks at the scheduler's list of workers.
SILENCE_SECONDS = 30.0  # A scheduler or worker that is silent for this long is taken for dead.
_CLOSE_SECONDS = 2.0  # A dead scheduler must not delay the report.
_TLS_ADVICE = "set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, and likewise CLIENT__CERT and CLIENT__KEY"
_dask: Any = distributed  # It is only partly annotated.


def checked_address(given: str) -> str:
    """The scheduler's address with its scheme. This looks up no name, and opens no connection."""
    address = given if "://" in given else f"tcp://{given}"
    try:
        parts = urlsplit(address)
        is_complete = parts.scheme in ("tcp", "tls") and parts.hostname and parts.port
    except ValueError:
        is_complete = False
    if not is_complete or "@" in address or address != f"{parts.scheme}://{parts.netloc}":
        raise InputError(f"--scheduler: {given!r} is no address; write tls://HOST:PORT or tcp://127.0.0.1:PORT")
    if not is_private(address):
        raise InputError(
            f"--scheduler: beyond loopback TLS is required, since whoever reaches {parts.netloc} could run "
            f"anything on it; start the cluster with TLS and give tls://{parts.netloc}, or use an SSH tunnel"
        )
    return address


def is_private(address: str) -> bool:
    parts = urlsplit(address)
    with suppress(ValueError):
        return (
            parts.scheme == "tls"
            or parts.hostname == "localhost"
            or ipaddress.ip_address(parts.hostname or "").is_loopback
        )
    return False


def _tls_settings() -> Any:
    security = _dask.Security(require_encryption=True)
    if not (security.tls_ca_file and security.tls_client_cert):
        raise InputError(f"--scheduler: a tls:// address needs certificates; {_TLS_ADVICE}")
    try:
        security.get_connection_args("client")
    except OSError as error:
        raise InputError(f"--scheduler: cannot read the TLS files: {error.strerror}; {_TLS_ADVICE}") from error
    return security


class Connection:
    def __init__(self, given: str) -> None:
        self.address = checked_address(given)
        self.wait_seconds: float = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        self.workers: dict[str, int] = {}  # The number of threads of each live worker, by address.
        self.waiting_batches = 0  # Shown to the scheduler as tasks without a worker, for which Dask scales up.
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # Each failure gets a message of ours.
        security = _tls_settings() if self.address.startswith("tls://") else None
        try:
            self._client = _dask.Client(self.address, security=security, set_as_default=False)
        except (OSError, RuntimeError) as error:
            raise MachineError(
                f"cannot reach the scheduler at {self.address}: {error.__cause__ or error}; "
                "check that it runs there, and with the same TLS files"
            ) from error
        self._last_answer = time.monotonic()
        self._error: str | None = None
        self._closed = threading.Event()
        threading.Thread(target=self._poll, daemon=True).start()

    @property
    def failure(self) -> str | None:
        """What is wrong with the scheduler, if anything."""
        is_silent = time.monotonic() - self._last_answer > SILENCE_SECONDS
        return self._error or (f"it has not answered for {SILENCE_SECONDS:g} s" if is_silent else None)

    def _poll(self) -> None:
        client = self._client
        placeholders: list[distributed.Future[None]] = []
        try:
            client.run_on_scheduler(tasks.prepare_scheduler)
            while not self._closed.is_set():
                self.workers = client.run_on_scheduler(tasks.live_workers, SILENCE_SECONDS)
                self._last_answer = time.monotonic()
                del placeholders[self.waiting_batches :]
                for _ in range(self.waiting_batches - len(placeholders)):
                    key = f"{tasks.PLACEHOLDER}-{uuid.uuid4().hex}"
                    placeholders.append(client.submit(int, key=key, resources={tasks.PLACEHOLDER: 1}))
                self._closed.wait(POLL_SECONDS)
        except Exception as error:  # Dask has no single error for a scheduler that is gone, or that lacks regress.
            self._error = f"{type(error).__name__}: {error}"

    def start(self, coroutine: Coroutine[Any, Any, Any]) -> Future[Any]:
        return asyncio.run_coroutine_threadsafe(coroutine, self._client.loop.asyncio_loop)

    async def call(self, worker: str, function: Callable[..., Any], *arguments: Any) -> Any:
        """Calls a function on a worker at once, even if all its threads have tasks."""
        return (await self._client.run(tasks.in_thread, function, *arguments, workers=[worker]))[worker]

    async def run_task(self, worker: str, batch: tasks.RemoteBatch) -> tasks.BatchReport:
        """The task is tied to its worker, or Dask would rerun it unseen when that dies, and hide a flaky kernel."""
        future = self._client.submit(tasks.run_batch, batch, key=f"regress-{uuid.uuid4().hex}", workers=[worker])
        try:
            report: tasks.BatchReport = await future
        finally:
            future.release()  # If the task is still running, this cancels it.
        return report

    def close(self) -> None:
        self._closed.set()
        with suppress(OSError):
            self._client.close(_CLOSE_SECONDS)

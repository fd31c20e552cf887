"""The line to a Dask scheduler: who its workers are, and calls to one of them.

Nothing here is a Dask task. Dask may run a task again, even a finished one, and that would hide a flaky kernel.
A call goes to one worker, once, whatever the scheduler's settings.
"""

import asyncio
import logging
import pickle
import threading
from collections.abc import Callable
from concurrent import futures
from contextlib import suppress
from typing import Any, TypeVar, cast

from regress.engine.cluster import station
from regress.engine.cluster.addresses import checked_address
from regress.errors import InputError, MachineError, RegressError

ROSTER_SECONDS = 0.5  # Between looks for workers that have come or gone.
_CLOSE_SECONDS = 2.0  # A scheduler that has died must not delay the report.

Answer = TypeVar("Answer")


class WorkerLost(Exception):
    """The worker, or the way to it, has failed."""


def _first_cause(error: BaseException) -> BaseException:
    while cause := error.__cause__ or getattr(error, "real_error", None):
        error = cause
    return error


class Connection:
    def __init__(self, given: str) -> None:
        self.address = checked_address(given)
        try:
            import dask.config
            import dask.utils
            import distributed
        except ImportError as error:
            raise InputError("--scheduler needs Dask: pip install 'gpu-regress[dask]'") from error
        # How long to wait for the scheduler, and for a worker where there is none.
        self.patience: float = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
        for name in ("distributed", "distributed.client"):
            logging.getLogger(name).setLevel(logging.CRITICAL)  # Each failure gets a message of ours.
        library: Any = distributed
        try:
            self._client = library.Client(self.address, security=self._security(library), set_as_default=False)
            self.workers: dict[str, int] = self._client.nthreads()  # The threads of each, by address.
        except (OSError, RuntimeError) as error:
            raise MachineError(
                f"cannot reach the scheduler at {self.address}: {_first_cause(error)}; "
                "check that it runs there, and with the same TLS files"
            ) from error
        self._closed = threading.Event()
        threading.Thread(target=self._follow_roster, daemon=True).start()

    def _security(self, library: Any) -> Any:
        if not self.address.startswith("tls://"):
            return None
        security = library.Security(require_encryption=True)
        cure = (
            "set DASK_DISTRIBUTED__COMM__TLS__CA_FILE, DASK_DISTRIBUTED__COMM__TLS__CLIENT__CERT "
            "and DASK_DISTRIBUTED__COMM__TLS__CLIENT__KEY"
        )
        if not (security.tls_ca_file and security.tls_client_cert):
            raise InputError(f"--scheduler: a tls:// address needs certificates; {cure}")
        try:
            security.get_connection_args("client")
        except OSError as error:
            files = dict.fromkeys([security.tls_ca_file, security.tls_client_cert, security.tls_client_key])
            named = ", ".join(filter(None, files))
            raise InputError(f"--scheduler: cannot read the TLS files {named}: {error.strerror}; {cure}") from error
        return security

    def _follow_roster(self) -> None:
        while not self._closed.wait(ROSTER_SECONDS):
            try:
                self.workers = self._client.nthreads() if self._client.status == "running" else {}
            except Exception:  # Dask has no one error for a scheduler that is gone.
                self.workers = {}

    def call(self, worker: str, function: Callable[..., Answer], *arguments: Any) -> Answer:
        """From any thread. It waits for as long as the scheduler lists the worker."""

        async def run() -> bytes:
            answers = await self._client.run(station.serve, pickle.dumps((function, arguments)), workers=[worker])
            return cast(bytes, answers[worker])

        future = asyncio.run_coroutine_threadsafe(run(), self._client.loop.asyncio_loop)
        while not futures.wait([future], ROSTER_SECONDS).done:
            if worker not in self.workers:
                future.cancel()
                raise WorkerLost("the scheduler no longer lists it")
        try:
            answer = pickle.loads(future.result())
        except ImportError as error:
            raise WorkerLost(f"{error}; install the same regress there") from error
        except Exception as error:
            raise WorkerLost(f"the connection failed ({type(error).__name__})") from error
        if isinstance(answer, RegressError):
            raise answer
        return cast(Answer, answer)

    def close(self) -> None:
        self._closed.set()
        self.workers = {}
        with suppress(OSError):
            self._client.close(_CLOSE_SECONDS)

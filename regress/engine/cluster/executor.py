"""Runs each batch of attempts as a task on a Dask cluster. Only this process touches the database."""

from collections.abc import Iterable, Mapping
from concurrent import futures

from regress.engine.cluster.connection import Connection
from regress.engine.cluster.tasks import BatchReport
from regress.engine.cluster.workers import RemoteWorker, WorkerPool, failure_of
from regress.engine.events import Listener
from regress.engine.executor import Collected, Executor, SeededOrder, requests_of
from regress.engine.local import LocalExecutor, cores
from regress.engine.planning import error_prefix
from regress.engine.settings import Settings
from regress.errors import InputError
from regress.model import Attempt, Device, Job, JobKey, Outcome, Request, Result
from regress.runners.hip.gpus import GpuEnv, GpuList, find_gpus, summarize_gpus


class ClusterExecutor(Executor):
    def __init__(self, scheduler: str, slots: int | None, listener: Listener) -> None:
        self._connection = Connection(scheduler)
        self._pool = WorkerPool(self._connection, listener)
        # Static checks need the toolchain's FileCheck and no device, so they stay on this host.
        self._local = LocalExecutor([], Settings(slots=cores()))
        self._listener = listener
        self._slots = slots
        self._running: dict[futures.Future[BatchReport], tuple[RemoteWorker, list[SeededOrder]]] = {}
        self._waiting: list[list[SeededOrder]] = []  # Batches that found no free worker. `collect` hands them back.
        self._lost_once: set[SeededOrder] = set()
        self._has_given_up = False
        self._idle_seconds = 0.0  # How long batches have waited while none ran.

    def find_gpus(self, gpu_env: GpuEnv) -> GpuList:
        """The GPUs of all the workers together."""
        self._pool.wait_for_a_worker()
        call = self._connection.call
        found = self._pool.ask(
            self._pool.workers.values(), lambda worker: call(worker.address, find_gpus, gpu_env)
        ).values()
        if gpus := tuple(gpu for each in found for gpu in each.gpus):
            self._listener.announce(f"The workers have {summarize_gpus(gpus)}")
        return GpuList(
            gpus,
            f"on the workers of {self._connection.address}, {'; '.join(sorted({each.why_none for each in found}))}",
            emulated=any(each.emulated for each in found),
            lacks_rocm=all(each.lacks_rocm for each in found),
            lacks_chosen_runtime=any(each.lacks_chosen_runtime for each in found),
        )

    def check_runnable(self, jobs: Iterable[Job]) -> None:
        """Raises `InputError` for a job that no worker can run."""
        requests = {job.key: job.request for job in jobs if not (job.settled or job.request.case.is_static)}
        self._pool.assess(requests)
        self._pool.wait_for_a_worker()
        for key, request in requests.items():
            obstacles = {address: each.capabilities[key].obstacle for address, each in self._pool.workers.items()}
            if not self._pool.workers_for(key) and all(obstacles.values()):
                raise InputError(
                    f"{error_prefix(request.case)}no worker can run it. {': '.join(min(obstacles.items()))}"
                )

    @property
    def slots(self) -> int:
        """By default one more than the workers have, so that an adaptive cluster sees that there is more to do."""
        if self._has_given_up:
            return 0
        return self._slots or 1 + sum(worker.slots for worker in self._pool.workers.values())

    @property
    def busy(self) -> int:
        return len(self._running) + len(self._waiting) + self._local.busy

    def submit(self, batch: list[SeededOrder], requests: Mapping[JobKey, Request]) -> None:
        def workers_for(order: SeededOrder) -> set[RemoteWorker] | None:
            """None for a static check."""
            jobs = [job for job, request in requests_of([order], requests).items() if not request.case.is_static]
            return set.intersection(*map(self._pool.workers_for, jobs)) if jobs else None

        self._pool.assess({job: each for job, each in requests_of(batch, requests).items() if not each.case.is_static})
        able = workers_for(batch[0])
        # An order that has lost a worker runs alone, so that a second loss is known to be its own.
        chosen = (
            batch[:1] if self._lost_once.intersection(batch) else [each for each in batch if workers_for(each) == able]
        )
        loads = [worker for worker, _ in self._running.values()]
        free = [worker for worker in able or () if loads.count(worker) < worker.slots]
        if able is None and self._local.busy < self._local.slots:
            self._local.submit(chosen, requests)
        elif free:
            worker = min(free, key=loads.count)
            self._running[self._connection.start(worker.run(chosen, requests_of(chosen, requests)))] = worker, chosen
        else:
            chosen = []
        if rest := [order for order in batch if order not in chosen]:
            self._waiting.append(rest)

    def collect(self, seconds: float) -> Collected:
        # While any batch runs, at least one counts as waiting, so that no worker is taken away between two tasks.
        self._connection.waiting_batches = max(len(self._waiting), 1 if self._running else 0)
        self._idle_seconds = 0.0 if self._running or self._local.busy else self._idle_seconds + seconds
        collected = self._local.collect(0 if self._running else seconds)
        futures.wait(self._running, seconds, futures.FIRST_COMPLETED)
        self._pool.refresh()
        for future, (worker, orders) in list(self._running.items()):
            if future.done() or self._pool.workers.get(worker.address) is not worker:
                del self._running[future]
                collected += self._outcome_of(future, worker, orders)
        self._connection.waiting_batches = 0
        if self._connection.failure:
            self._give_up(f"The scheduler at {self._connection.address} has failed: {self._connection.failure}")
        elif self._idle_seconds > self._connection.wait_seconds:
            self._give_up(f"No worker of {self._connection.address} is left that can go on")
        if self._pool.workers or self._has_given_up:  # With no worker at all, the run must not end as out of budget.
            collected += Collected([], [order for batch in self._waiting for order in batch])
            self._waiting = []
        return collected

    def _give_up(self, reason: str) -> None:
        if not self._has_given_up:
            self._listener.announce(reason)
        self._has_given_up = True

    def _outcome_of(
        self, future: futures.Future[BatchReport], worker: RemoteWorker, orders: list[SeededOrder]
    ) -> Collected:
        """The orders of a lost worker are run again from the same seeds, until one has been lost twice."""
        if (failure := failure_of(future)) is None:
            report = future.result()
            worker.retired |= report.retired
            for line in report.announcements:
                self._listener.announce(line)
            return report.collected
        if self._pool.workers.get(worker.address) is worker:
            self._pool.drop(worker, failure)
        if orders[0] not in self._lost_once:
            self._lost_once.update(orders)
            self._waiting.append(orders)
            return Collected([], [])
        message = f"2 workers were lost during this attempt\nthe last was {worker.address}: {failure}"
        result = Result(Outcome.ERROR, message=message, machine_fault=True)
        return Collected([task.attempt(Device(worker.host), 0.0, [result]) for task in orders[0]], [])

    def close(self) -> list[Attempt]:
        finished = [future.result() for future in self._running if failure_of(future) is None]
        self._running, self._waiting, self._has_given_up = {}, [], True
        self._connection.close()
        return [attempt for report in finished for attempt in report.collected.attempts] + self._local.close()

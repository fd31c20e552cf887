"""Runs attempts on the workers of a Dask scheduler. Only this process touches the database."""

import queue
import time
from collections import Counter
from collections.abc import Iterable, Mapping
from concurrent import futures
from contextlib import suppress

from regress.engine.cluster import station
from regress.engine.cluster.connection import Connection
from regress.engine.cluster.member import Errand, Member, Update
from regress.engine.cluster.roster import Roster
from regress.engine.events import Listener
from regress.engine.executor import Collected, Executor, Task, Tasks
from regress.engine.local import cores, this_host
from regress.engine.planning import place_of
from regress.engine.supervisor import EXIT_SECONDS
from regress.errors import InputError, RegressError
from regress.model import Attempt, Device, Job, JobKey, Outcome, Request, Result, StaticCheck
from regress.runners.hip.gpus import Setup, Survey, counted

MOST_LOSSES = 2  # An attempt that was under way on this many workers as they died may be what kills them.


class ClusterExecutor(Executor):
    def __init__(self, scheduler: str, most_slots: int | None, listener: Listener) -> None:
        self._connection = Connection(scheduler)
        self._roster = Roster(self._connection, listener)
        self._listener = listener
        self._most_slots = most_slots
        # Static checks need no device, and do need the toolchain's FileCheck, so they stay on this host.
        self._home = Member("home", this_host().host, cores(), lambda function, *values: function(*values), {})
        self._static: set[JobKey] = set()
        self._requests: dict[JobKey, Request] = {}
        self._backlog: list[list[Tasks]] = []
        self._errands: dict[str, Errand] = {}
        self._updates: queue.SimpleQueue[Update] = queue.SimpleQueue()
        self._returned: list[Tasks] = []
        self._losses: Counter[Task] = Counter()
        self._last_hope = time.monotonic()
        self._stranded = False

    def survey(self, setup: Setup) -> Survey:
        found = self._roster.survey(setup)
        if found.gpus:
            self._listener.announce(f"The workers have {counted(found.gpus)}")
        return found

    def admit(self, jobs: Iterable[Job]) -> None:
        """Raises `InputError` for a job that no worker can run."""
        requests = {job.key: job.request for job in jobs if not job.settled}
        self._roster.wait_for_a_member()
        self._learn(requests)
        self._roster.wait_for_a_member()
        for key in sorted(requests.keys() - self._static):
            members = self._roster.members.values()
            if not self._roster.members_for(key) and all(member.fits[key].obstacle for member in members):
                first = next(iter(members))
                raise InputError(
                    f"{place_of(requests[key].case)}no worker can run it. {first}: {first.fits[key].obstacle}"
                )

    def _learn(self, requests: Mapping[JobKey, Request]) -> None:
        new = {key: request for key, request in requests.items() if key not in self._requests}
        self._requests |= requests
        self._static |= {key for key, request in new.items() if isinstance(request.case.body, StaticCheck)}
        if remote := {key: request for key, request in new.items() if key not in self._static}:
            self._roster.assess(remote)

    @property
    def slots(self) -> int:
        count = sum(member.slots for member in self._roster.members.values()) + bool(self._static)
        return 0 if self._stranded else min(count or 1, self._most_slots or count or 1)

    @property
    def busy(self) -> int:
        return len(self._backlog) + len(self._errands) + bool(self._returned)

    def submit(self, batch: list[Tasks], requests: Mapping[JobKey, Request]) -> None:
        if not self.busy:
            self._last_hope = time.monotonic()
        self._learn({task.step.job: requests[task.step.job] for order in batch for task in order})
        self._backlog.append(batch)
        self._assign()

    def _members_for(self, order: Tasks) -> list[Member]:
        able = [self._roster.members_for(task.step.job) for task in order if task.step.job not in self._static]
        return [member for member in able[0] if all(member in each for each in able)] if able else [self._home]

    def _assign(self) -> None:
        backlog, self._backlog = self._backlog, []
        for batch in backlog:
            free = [member for member in self._members_for(batch[0]) if len(member.busy) < member.slots]
            if not free:
                self._backlog.append(batch)
                continue
            member = min(free, key=lambda member: len(member.busy))
            suited = {order: member in self._members_for(order) for order in batch}
            self._returned += [order for order in batch if not suited[order]]
            self._start(member, [order for order in batch if suited[order]])

    def _start(self, member: Member, batch: list[Tasks]) -> None:
        requests = {task.step.job: self._requests[task.step.job] for order in batch for task in order}
        errand = Errand(member, batch, requests, self._updates.put)
        self._errands[errand.station] = errand
        errand.start()

    def collect(self, seconds: float) -> Collected:
        attempts = self._hear(0 if self._returned else seconds)
        self._roster.refresh()
        self._assign()
        if self._errands or not self._backlog:
            self._last_hope = time.monotonic()
        elif time.monotonic() - self._last_hope > self._connection.patience:
            self._listener.announce(f"No worker of {self._connection.address} is left that can go on")
            self._stranded = True
            self._returned += [order for batch in self._backlog for order in batch]
            self._backlog = []
        returned, self._returned = self._returned, []
        return Collected(attempts, returned)

    def _hear(self, seconds: float) -> list[Attempt]:
        attempts: list[Attempt] = []
        with suppress(queue.Empty):
            update = self._updates.get(timeout=seconds)
            while True:
                attempts += self._apply(update)
                update = self._updates.get_nowait()
        return attempts

    def _apply(self, update: Update) -> list[Attempt]:
        member, report = update.member, update.report
        member.retired |= report.retired
        for line in report.announcements:
            self._listener.announce(line)
        if report.batch_over:
            member.busy.discard(update.station)
            del self._errands[update.station]
        if update.loss:
            return self._after_loss(update)
        self._returned += report.returned
        return report.attempts

    def _after_loss(self, update: Update) -> list[Attempt]:
        """What the worker had not reported is run again, from the same seeds."""
        member, orders = update.member, update.report.returned
        if member is self._home and not update.started:
            raise RegressError(update.loss)
        if self._roster.members.get(member.address) is member:
            self._roster.drop(member.address, update.loss)
        suspects = orders[0] if orders and update.started else ()
        self._losses.update(suspects)
        if not any(self._losses[task] >= MOST_LOSSES for task in suspects):
            self._returned += orders
            return []
        self._returned += orders[1:]
        message = f"{MOST_LOSSES} workers were lost during this attempt\nthe last was {member}: {update.loss}"
        results = (Result(Outcome.ERROR, message=message, machine_fault=True),)
        return [
            Attempt(task.step.job, task.step.number, task.seed, Device(member.host), time.time(), 0.0, results)
            for task in suspects
        ]

    def close(self) -> list[Attempt]:
        errands, self._errands, self._backlog, self._stranded = self._errands, {}, [], True
        deadline = time.monotonic() + EXIT_SECONDS
        for errand in errands.values():
            errand.stop.set()
        for errand in errands.values():
            errand.join(max(0.0, deadline - time.monotonic()))
        pool = futures.ThreadPoolExecutor()
        members = [self._home, *self._roster.members.values()]
        closing = [pool.submit(member.call, station.close, name) for member in members for name in member.stations]
        futures.wait(closing, max(0.0, deadline - time.monotonic()))  # The others close by themselves.
        pool.shutdown(wait=False, cancel_futures=True)
        self._roster.members.clear()
        self._connection.close()
        updates = [self._updates.get() for _ in range(self._updates.qsize())]
        return [attempt for update in updates for attempt in update.report.attempts]

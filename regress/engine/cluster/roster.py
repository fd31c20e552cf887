"""The workers that a run can use, as they come and go, and which jobs suit each."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from importlib.metadata import version
from typing import TypeVar

from regress.engine.cluster import station
from regress.engine.cluster.addresses import is_private
from regress.engine.cluster.connection import ROSTER_SECONDS, Connection, WorkerLost
from regress.engine.cluster.member import Member
from regress.engine.events import Listener
from regress.errors import InputError, MachineError, RegressError
from regress.model import JobKey, Request
from regress.runners.hip.gpus import Setup, Survey, survey

RETRY_SECONDS = 5.0  # Before a worker that failed is tried again, if the scheduler still lists it.
MOST_DROPS = 3  # One that answers and then fails each batch, as with a full disk, must not be tried for ever.
_CALLS_AT_ONCE = 64

Answer = TypeVar("Answer")


class Roster:
    def __init__(self, connection: Connection, listener: Listener) -> None:
        self.members: dict[str, Member] = {}
        self._retired: defaultdict[str, dict[str, str]] = defaultdict(dict)  # By host, and then by GPU.
        self._connection = connection
        self._listener = listener
        self._version = version("gpu-regress")
        self._requests: dict[JobKey, Request] = {}
        self._on_gpus: set[JobKey] = set()
        self._failures: dict[str, tuple[float, str]] = {}
        self._drops: Counter[str] = Counter()

    def wait_for_a_member(self) -> None:
        connection = self._connection
        deadline = time.monotonic() + connection.patience
        self.refresh()
        while not self.members:
            all_refused = connection.workers and self._failures and not self._requests
            if all_refused or time.monotonic() > deadline:
                reasons = "".join(f"; {name}: {why}" for name, (_, why) in self._failures.items())
                raise MachineError(
                    f"the scheduler at {connection.address} has no worker to use"
                    + (reasons or "; start one with `dask worker`")
                )
            self._listener.status(f"waiting for a worker of {connection.address}")
            time.sleep(ROSTER_SECONDS)
            self.refresh()

    def refresh(self) -> None:
        listed = self._connection.workers
        for address in self.members.keys() - listed.keys():
            self.drop(address, "the scheduler no longer lists it")
        due = time.monotonic() - RETRY_SECONDS
        new = [a for a in listed.keys() - self.members.keys() if self._failures.get(a, (due,))[0] <= due]
        if new := [address for address in new if self._drops[address] < MOST_DROPS]:
            self.members |= self._for_each(new, lambda address: self._enrol(address, listed[address]))

    def _enrol(self, address: str, threads: int) -> Member:
        if not is_private(address):
            raise InputError("it listens beyond loopback without TLS")
        call = partial(self._connection.call, address)
        host, theirs = self._connection.call(address, station.introduce)
        if theirs != self._version:
            raise InputError(f"it has regress {theirs}, and this is {self._version}; install the same")
        member = Member(address, host, threads, call, self._retired[host])
        member.assess(self._requests)
        return member

    def drop(self, address: str, reason: str) -> None:
        member = self.members.pop(address, None)
        self._drops[address] += member is not None
        if member or address not in self._failures:
            verb = "Lost" if member else "Not using"
            self._listener.announce(f"{verb} the worker {member or address}: {reason}")
        self._failures[address] = time.monotonic(), reason

    def _for_each(self, addresses: Iterable[str], ask: Callable[[str], Answer]) -> dict[str, Answer]:
        """A worker that fails is dropped, and has no answer."""
        pool = ThreadPoolExecutor(_CALLS_AT_ONCE)
        asked = {address: pool.submit(ask, address) for address in sorted(addresses)}
        pool.shutdown(wait=False)
        answers = {}
        for address, future in asked.items():
            try:
                answers[address] = future.result()
            except (WorkerLost, RegressError) as error:
                self.drop(address, str(error))
        return answers

    def survey(self, setup: Setup) -> Survey:
        """Of all the workers together."""
        self.wait_for_a_member()
        found = self._for_each(self.members, lambda address: self._connection.call(address, survey, setup))
        reasons = dict.fromkeys(each.why_none for each in found.values())
        return Survey(
            tuple(gpu for each in found.values() for gpu in each.gpus),
            f"on the workers of {self._connection.address}, {'; '.join(reasons)}",
            emulated=any(each.emulated for each in found.values()),
        )

    def assess(self, requests: Mapping[JobKey, Request]) -> None:
        self._requests |= requests
        members = dict(self.members)
        self._for_each(members, lambda address: members[address].assess(requests))

    def members_for(self, job: JobKey) -> list[Member]:
        """A job that any worker has had a GPU for never goes to one without."""
        able = [member for member in self.members.values() if not member.fits[job].obstacle]
        if any(member.fits[job].gpus for member in able):
            self._on_gpus.add(job)
        if job not in self._on_gpus:
            return able
        return [member for member in able if member.fits[job].gpus - member.retired.keys()]

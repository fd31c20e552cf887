"""One stored run. Every command that runs anything goes through it."""

import math
import secrets
import time
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial
from importlib.util import find_spec
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self

import msgspec

from regress.cache import has_blob
from regress.db import reading, writing
from regress.db.database import Database, database_path
from regress.db.origin import Origin, find_origin
from regress.db.recovery import close_and_restore
from regress.db.state import State, notes_from_state, state_from_notes
from regress.engine import calibration
from regress.engine.events import Listener
from regress.engine.executor import Executor
from regress.engine.local import LocalExecutor
from regress.engine.loop import AttemptLoop
from regress.engine.planning import Planner
from regress.engine.policy import FixedOrders, Policy, StopReason
from regress.engine.resuming import check_never_ran, check_simulator_model, check_unchanged, run_to_resume
from regress.engine.seeds import SEED_BITS, seed_of
from regress.engine.settings import Resume, Settings
from regress.errors import InputError
from regress.model import Attempt, Case, Job, JobKey, Record, Step, Toolchain, digest_of
from regress.suite.quarantine import with_config_entries

if TYPE_CHECKING:
    from regress.engine.cluster.executor import ClusterExecutor


class _Calibrations(Record):
    calibration: dict[str, str] = {}  # For each job's key, what `calibration.commonest_outputs` gave.


class Session:
    """A context manager. Call `plan`, `begin`, `calibrate`, `execute` and `finish`, in that order.

    Nothing is written before `begin`, so bad input leaves no trace.
    """

    def __init__(self, kind: str, settings: Settings, listener: Listener | None = None) -> None:
        self.kind = kind
        self.settings = settings
        self.listener = listener or Listener()
        self.deadline = time.monotonic() + (math.inf if settings.budget is None else settings.budget)
        self.seed = secrets.randbits(SEED_BITS) if settings.seed is None else settings.seed
        self.stop_reason = StopReason.DONE  # Why the last `execute` ended.
        self.machine_faults = 0  # Attempts lost to a fault of the machine, since this process took up the run.
        self.origin = Origin()  # Known once the run has begun.
        self._suite: str | None = None  # The first suite that was planned.
        self._planner = Planner(settings, self.listener)
        self._executor: Executor | None = None
        self._database: Database | None = None
        self._writer = writing.RunWriter(0)
        self._notes: dict[str, Any] = {}
        self._earlier_jobs: dict[JobKey, tuple[int, Job]] = {}
        self._executed: set[JobKey] = set()
        self._finished = False
        self._keeps_old_status = False  # True for a resumed run until it stores an attempt, as it may yet be refused.
        self._cluster: ClusterExecutor | None = None
        if settings.scheduler is not None:
            self._use_cluster(settings.scheduler)

    def _use_cluster(self, scheduler: str) -> None:
        if find_spec("distributed") is None:
            raise InputError("--scheduler needs Dask: pip install 'gpu-regress[dask]'")
        from regress.engine.cluster.executor import ClusterExecutor

        self._executor = self._cluster = ClusterExecutor(scheduler, self.settings.slots, self.listener)
        for runner in self._planner.runners.values():
            runner.use_gpu_finder(self._cluster.find_gpus)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, kind: type[BaseException] | None, *_: object) -> None:
        if self._executor is not None:
            self._executor.close()
        if self._database is None:
            return
        with self._database:
            if self.run and not (self._finished or self._keeps_old_status):
                self._end("interrupted" if kind is KeyboardInterrupt else "failed")
            if self._database.is_deleted:
                self.listener.announce(close_and_restore(self._database))

    @property
    def run(self) -> int:
        """The run's number, once it has begun."""
        return self._writer.run

    @property
    def database(self) -> Database:
        if self._database is None:
            self._database = Database(database_path(self.settings.db), create=self.settings.resume is None)
        return self._database

    def plan(self, cases: Sequence[Case], toolchain: Toolchain, side: str | None = None) -> list[Job]:
        """A job for each case, in their order. Raises `InputError` for what the user has to fix."""
        self._suite = self._suite or next((case.source for case in cases), None)
        jobs = self._planner.plan(with_config_entries(cases), toolchain, toolchain.name if side is None else side)
        if self._cluster:
            self._cluster.check_runnable(jobs)
        return jobs

    def begin(self, inputs: Mapping[str, Any], suite: str | Path | None = None) -> None:
        """Opens the run, or resumes one. `inputs` holds, by name, what must be unchanged for a resume.

        `suite` locates the project's repository, for callers that begin before they plan.
        """
        ours = {"runner": self.settings.runner, "timeout": self.settings.timeout}
        ours |= {name: "on" for name in ("simulate", "races") if getattr(self.settings, name)}
        digests = {name: digest_of(value) for name, value in {**ours, **inputs}.items()}
        if self.settings.resume is None:
            self.origin = find_origin(self.settings.commit, suite or self._suite)
            with self.database.writing() as connection:
                run = writing.add_run(connection, self.kind, self.seed, digests, self.origin)
                self.database.lock_run(run)
        else:
            run = self._resume(self.settings.resume, digests)
        self._writer = writing.RunWriter(run)

    def _resume(self, resume: Resume, digests: Mapping[str, str]) -> int:
        with self.database.writing() as connection:
            run, self.seed = run_to_resume(connection, self.kind, resume, self.settings.seed, digests)
            if not self.database.lock_run(run):
                raise InputError(f"run {run} is still going in another process; wait for it or stop it, then resume")
            check_simulator_model(run, reading.simulator_models_of(connection, run))
            self.origin = reading.origin_of(connection, run)
            self._notes = reading.notes_of(connection, run)
            self._earlier_jobs = {job.key: (id, job) for id, job in reading.jobs_of(connection, run).items()}
        self._keeps_old_status = True
        self.listener.announce(f"Resuming run {run}")
        return run

    def join(self, uuid: str, suite: str | Path | None = None) -> None:
        """In place of `begin`, for a run that several processes write together. The first of them opens it."""
        self.origin = find_origin(self.settings.commit, suite)
        with self.database.writing() as connection:
            if not (shared := reading.run_with_uuid(connection, uuid)):
                shared = writing.add_run(connection, self.kind, self.seed, {}, self.origin, uuid=uuid), self.seed
        run, self.seed = shared
        self._writer = writing.RunWriter(run)

    def load_state(self, kind: type[State]) -> State:
        """The record as `save_state` last stored it in this run, or else with its defaults."""
        return state_from_notes(kind, self._notes)

    def save_state(self, state: msgspec.Struct) -> None:
        """Stores what the run needs in order to be resumed. `regress.db.state` has the rules for such a record."""
        notes = notes_from_state(state)
        with self.database.writing() as connection:
            for key, value in notes.items():
                if self._notes.get(key) != value:
                    writing.set_note(connection, self.run, key, value)
        self._notes |= notes

    def calibrate(self, jobs: Sequence[Job], like: Iterable[Job] = ()) -> list[Job]:
        """Returns the jobs with expected values for outputs that have no reference. Raises KeyboardInterrupt on Ctrl-C.

        If `like` has a calibrated job of the same case, its values are used.
        """
        known_outputs = {job.request.case.id: job.request.blobs.get("calibration") for job in like}
        uncalibrated = {job.key: job for job in jobs if calibration.needs_calibration(job)}
        self._executor_for(jobs)  # Its slots must suit all the jobs, not just the first to be calibrated.
        done = {key: self._calibrated(job, known_outputs.get(job.request.case.id)) for key, job in uncalibrated.items()}
        return [done.get(job.key, job) for job in jobs]

    def _calibrated(self, job: Job, outputs: str | None) -> Job:
        state = self.load_state(_Calibrations)
        outputs = outputs or state.calibration.get(str(job.key))
        if outputs is None or not (outputs == calibration.NO_MAJORITY or has_blob(outputs)):
            self.listener.status(f"calibrating {job.request.case.id}")
            attempts: list[Attempt] = []
            for runs, needed in calibration.rounds_for(self.kind):
                policy = FixedOrders((Step(job.key, -1 - number),) for number in range(len(attempts), runs))
                stop_reason = self.execute_unstored([job], policy, partial(seed_of, self.seed))
                if stop_reason is StopReason.INTERRUPTED:
                    raise KeyboardInterrupt
                if stop_reason is StopReason.NO_DEVICE:
                    return job
                attempts += policy.attempts
                outputs = calibration.commonest_outputs(job, attempts, needed)
                if outputs not in (None, calibration.NO_MAJORITY) or not calibration.may_give_outputs(attempts):
                    break
            if outputs is None:
                return calibration.without_outputs(job, attempts)
            self.save_state(_Calibrations(state.calibration | {str(job.key): outputs}))
        return calibration.expecting_outputs(job, outputs)

    def execute(self, jobs: Iterable[Job], policy: Policy) -> StopReason:
        """Runs what the policy orders of these jobs. It may be called many times, with the same jobs or others.

        On resume, a job's first `execute` shows the policy its stored attempts, unless `stored` has returned them.
        """
        by_key = {job.key: job for job in jobs}
        self.register(by_key.values())
        loop = AttemptLoop(
            by_key,
            policy,
            self._executor_for(by_key.values()),
            self.listener,
            seed_of=partial(seed_of, self.seed),
            stored=lambda job: () if job.key in self._executed else self.stored(job.key),
            store=self.store,
        )
        self.stop_reason = loop.run(self.deadline)
        return self.stop_reason

    def execute_unstored(self, jobs: Sequence[Job], policy: Policy, seeds: Callable[[JobKey, int], int]) -> StopReason:
        """Runs attempts that count in no rate, such as those of a calibration or a replay."""
        by_key = {job.key: job for job in jobs}
        return AttemptLoop(by_key, policy, self._executor_for(jobs), Listener(), seed_of=seeds).run()

    def slots_for(self, jobs: Iterable[Job]) -> int:
        return self._executor_for(jobs).slots

    def stored(self, job: JobKey) -> list[Attempt]:
        """The job's attempts so far in this run, by number."""
        if job in self._earlier_jobs:
            job_id = self._earlier_jobs[job][0]
        elif job in self._executed and job in self._writer.job_ids:
            job_id = self._writer.job_ids[job]
        else:
            job_id = None
        self._executed.add(job)
        if job_id is None:
            return []
        with self.database.reading() as connection:
            return list(reading.attempts_of(connection, job_id, job))

    def store(self, attempts: list[Attempt]) -> None:
        with self.database.writing() as connection:
            self._writer.add_attempts(connection, attempts)
            if self._keeps_old_status:
                writing.update_run(connection, self.run, status="running", finished=None)
        self._keeps_old_status = False
        self.machine_faults += sum(any(result.machine_fault for result in attempt.results) for attempt in attempts)

    def attempt_id(self, job: JobKey, number: int, test: str = "") -> int | None:
        """The id that `regress show` takes for that attempt."""
        with self.database.reading() as connection:
            return reading.attempt_id(connection, self._writer.job_ids[job], number, test)

    def finish(self, report: Any = None) -> None:
        """`report` is the JSON of a gate or a bisect, which the dashboard draws."""
        self._end("interrupted" if self.stop_reason is StopReason.INTERRUPTED else "finished", report=report)

    def _end(self, status: str, **columns: Any) -> None:
        self._finished = True
        with self.database.writing() as connection:
            writing.update_run(connection, self.run, status=status, finished=time.time(), **columns)

    def register(self, jobs: Iterable[Job]) -> None:
        """Stores the jobs, so that `store` can take their attempts. `execute` does both."""
        new = []
        for job in jobs:
            if job.key in self._earlier_jobs and job.key not in self._writer.job_ids:
                job_id, earlier = self._earlier_jobs[job.key]
                check_unchanged(earlier, job, self.run)
                if job.settled:
                    with self.database.reading() as connection:
                        check_never_ran(job, reading.attempts_of(connection, job_id, job.key), self.run)
                self._writer.job_ids[job.key] = job_id
            elif job.key not in self._writer.job_ids:
                new.append(job)
        if new:
            with self.database.writing() as connection:
                self._writer.add_jobs(connection, new)

    def _executor_for(self, jobs: Iterable[Job]) -> Executor:
        if self._executor is None:
            self._executor = LocalExecutor(list(jobs), self.settings, self.listener)
        return self._executor

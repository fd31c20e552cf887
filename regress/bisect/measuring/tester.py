"""Builds and runs the points of a history within the run's limits, and keeps their attempts.

A resumed run reads all of this back, so the search itself needs no code for resuming.
"""

import time
from collections.abc import Callable, Mapping
from statistics import mean

import msgspec
from msgspec.structs import replace

from regress.bisect.history import History, StoppedError, Untestable, UntestableError
from regress.bisect.measuring.same_code import behaviour_digest
from regress.bisect.measuring.symptom import AttemptResults, BisectOptions, Symptom
from regress.engine.events import Listener, Progress
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import Job, JobKey, Launch, Step, digest_of

ASSUMED_BUILD_COST = 100.0  # In runs, until a build has been timed.


class ResumeRecord(msgspec.Struct):
    """What a resumed bisect needs, apart from its attempts."""

    builds: int = 0
    simulated: bool = False
    jobs: list[JobKey] = []
    untestable: dict[str, Untestable] = {}  # By side.
    behaviours: dict[str, dict[str, str]] = {}  # Each job's `behaviour_digest`, by side and then by case.
    expected_outputs: dict[str, str] = {}  # The good end's, by launch.
    symptoms: dict[str, Symptom] = msgspec.field(default_factory=dict, name="subject")  # By the two ends' sides.


class PointTester:
    """Builds the points of a bisect, runs attempts at them, and keeps the results."""

    def __init__(self, session: Session, options: BisectOptions, max_runs: int | None) -> None:
        self.session, self._options, self._max_runs = session, options, max_runs
        self.record = session.load_state(ResumeRecord)
        self.status: Callable[[], str] = str
        self.attempts = self.runs = self.hits = 0
        self.run_seconds = 0.0  # A moving average for one attempt, with the engine's own time.
        self._jobs: dict[str, dict[str, Job]] = {}  # By side, then by case.
        self._attempts: dict[str, dict[str, list[AttemptResults]]] = {}  # By case, then by side.
        self._build_seconds: list[float] = []
        for key in self.record.jobs:
            for attempt in session.stored(key):
                self._keep(key, AttemptResults(attempt, is_new=False))
        session.listener = _TotalProgress(session.listener, self)

    def attempts_of(self, case: str) -> dict[str, list[AttemptResults]]:
        """By side."""
        return self._attempts.setdefault(case, {})

    def job(self, case: str, side: str) -> Job | None:
        return self._jobs.get(side, {}).get(case)

    def attempt_id(self, key: JobKey, number: int, test: str) -> int | None:
        """None for a job that has not been opened since a resume."""
        if (job := self.job(*key)) is None:
            return None
        self.session.register([job])
        return self.session.attempt_id(key, number, test)

    @property
    def build_cost(self) -> float:
        """How many runs take as long as one build."""
        timed = self._build_seconds and self.run_seconds
        return mean(self._build_seconds) / self.run_seconds if timed else ASSUMED_BUILD_COST

    def open(self, history: History, point: int, case: str | None) -> dict[str, Job]:
        """The point's jobs by case, ready to run, or none if it is untestable.

        Only the two ends are opened with all their cases. Bad input there is the user's mistake, and is raised.
        """
        side = history.side(point)
        if side in self.record.untestable:
            return {}
        try:
            if side in self._jobs:
                history.activate(point)
            else:
                self._jobs[side] = self._prepare(history, point, case)
        except UntestableError as error:
            self._give_up(side, error.details)
        except InputError as error:
            if case is None:
                raise InputError(f"at {history.short_name(point)}: {error}") from error
            self._give_up(side, Untestable(str(error)))
        return self._jobs.get(side, {})

    def _give_up(self, side: str, untestable: Untestable) -> None:
        self.record.untestable[side] = untestable
        self.session.save_state(self.record)
        self.session.listener.announce(f"  cannot be tested: {untestable.reason}")

    def run(self, wanted: Mapping[str, int], jobs: Mapping[str, Job], tests: tuple[str, ...] = ()) -> None:
        """Runs that many more attempts of each case. Raises `StoppedError` once the run must end."""
        self._check_limits()
        chosen = [jobs[case] for case in wanted]
        if new := [job.key for job in chosen if job.side not in self.attempts_of(job.key[0])]:
            self.session.register(chosen)
            self.record.jobs = list(dict.fromkeys([*self.record.jobs, *new]))
            self.session.save_state(self.record)
        steps = [step for job in chosen for step in self._steps(job, wanted[job.key[0]], len(chosen), tests)]
        allowed = steps if self._max_runs is None else steps[: self._max_runs - self.attempts]
        policy, started = FixedOrders((step,) for step in allowed), time.monotonic()
        reason = self.session.execute(chosen, policy)
        if policy.attempts:
            seconds = (time.monotonic() - started) / len(policy.attempts)
            self.run_seconds = (3 * self.run_seconds + seconds) / 4 if self.run_seconds else seconds
        for attempt in policy.attempts:
            self._keep(attempt.job, AttemptResults(attempt))
        if reason is not StopReason.DONE:
            raise StoppedError(reason.value)
        if len(allowed) < len(steps):
            raise StoppedError("max_runs")

    def _check_limits(self) -> None:
        if self._max_runs is not None and self.attempts >= self._max_runs:
            raise StoppedError("max_runs")
        if time.monotonic() >= self.session.deadline:
            raise StoppedError("budget")

    def _steps(self, job: Job, count: int, job_count: int, tests: tuple[str, ...]) -> list[Step]:
        if not (self._options.deterministic or job.request.case.deterministic or job.settled):
            count = max(count, self.session.slots_for([job]) // job_count)  # Leave no slot idle.
        earlier = self.attempts_of(job.key[0]).get(job.side, [])
        start = 1 + max((attempt.number for attempt in earlier), default=-1)
        return [Step(job.key, number, tests) for number in range(start, start + count)]

    def _keep(self, key: JobKey, attempt: AttemptResults) -> None:
        case, side = key
        self.attempts_of(case).setdefault(side, []).append(attempt)
        self.attempts += 1
        self.runs += bool(attempt.counted(""))
        self.hits += any(result.hits for result in attempt.results)

    def _prepare(self, history: History, point: int, case: str | None) -> dict[str, Job]:
        self._check_limits()
        side, started = history.side(point), time.monotonic()
        was_built = side in self.record.behaviours or any(side == each for _, each in self.record.jobs)
        needs_build = point not in history.built() and not was_built
        if needs_build:
            self.session.listener.announce(f"Building {history.short_name(point)}  {self.status()}".rstrip())
        try:
            jobs = history.jobs_at(point, case)
        except (UntestableError, InputError):
            self.record.builds += needs_build  # A build that failed was paid for too.
            raise
        if needs_build:
            self._build_seconds.append(time.monotonic() - started)
            self.record.builds += 1
        self.record.simulated |= any(job.simulated for job in jobs)
        self.session.save_state(self.record)
        if not jobs:
            raise UntestableError(f"its suite has no case {case}" if case else "no case is selected")
        by_case = {job.key[0]: job for job in self._calibrate(jobs)}
        digests = {case: digest for case, job in by_case.items() if (digest := behaviour_digest(job))}
        self.record.behaviours[side] = digests
        self.session.save_state(self.record)
        return by_case

    def _calibrate(self, jobs: list[Job]) -> list[Job]:
        """The good end is opened first, so its outputs are the expected ones wherever the launch is the same."""
        expected = self.record.expected_outputs
        like = [
            replace(job, request=replace(job.request, blobs={"calibration": expected[_launch_digest(job)]}))
            for job in jobs
            if _launch_digest(job) in expected
        ]
        jobs = self.session.calibrate(jobs, like=like)
        for job in jobs:
            if outputs := job.request.blobs.get("calibration"):
                expected.setdefault(_launch_digest(job), outputs)
        return jobs


def _launch_digest(job: Job) -> str:
    case = job.request.case
    args = case.body.args if isinstance(case.body, Launch) else ()
    return digest_of([case.id, args, sorted(case.file_digests.values())])


class _TotalProgress(Listener):
    """The engine counts one batch at a time, and the user wants to see the whole bisect."""

    def __init__(self, listener: Listener, tester: PointTester) -> None:
        self._listener, self._tester = listener, tester

    def announce(self, line: str) -> None:
        self._listener.announce(line)

    def status(self, text: str) -> None:
        self._listener.status(text)

    def progress(self, progress: Progress) -> None:
        attempts, hits = self._tester.attempts + progress.attempts, self._tester.hits + progress.hits
        self._listener.progress(Progress(attempts, hits, None, self._tester.status))

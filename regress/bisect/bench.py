"""Builds and runs the points of a history within the run's limits, and keeps what they showed.

Everything here is read back from the session on resume, so the search above needs no resume logic.
"""

import time
from collections.abc import Callable, Mapping
from statistics import mean

from msgspec.structs import replace

from regress.bisect.history import History, StoppedError, UntestableError
from regress.bisect.subject import Question, Sighting
from regress.engine.dispatch import Ending
from regress.engine.events import Listener, Progress
from regress.engine.policy import Listed
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import Job, JobKey, Launch, Step, digest_of

ASSUMED_BUILD_COST = 100.0  # In runs, until a build has been timed.
_STOPS = {Ending.BUDGET: "budget", Ending.INTERRUPTED: "interrupted", Ending.NO_DEVICE: "no_device"}


class Bench:
    def __init__(self, session: Session, question: Question, max_runs: int | None) -> None:
        self.session = session
        self.status: Callable[[], str] = str
        self.builds: int = session.note("builds") or 0
        self.untestable: dict[str, tuple[str, str]] = session.note("untestable") or {}  # Reason and log, by side.
        self.simulated: bool = bool(session.note("simulated"))
        self.attempts = self.runs = self.hits = 0
        self.run_seconds = 0.0  # Of the latest attempts, with the engine's own time.
        self._question, self._max_runs = question, max_runs
        self._jobs: dict[str, dict[str, Job]] = {}  # By side, then by case.
        self._sightings: dict[JobKey, list[Sighting]] = {}
        self._build_seconds: list[float] = []
        for case, side in session.note("jobs") or ():
            self._keep((case, side), [Sighting(attempt, is_new=False) for attempt in session.stored((case, side))])
        session.listener = _Totals(session.listener, self)

    def sightings(self, case: str, side: str) -> list[Sighting]:
        return self._sightings.get((case, side), [])

    def sides_of(self, case: str) -> list[str]:
        return [side for each, side in self._sightings if each == case]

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
        """In runs."""
        timed = self._build_seconds and self.run_seconds
        return mean(self._build_seconds) / self.run_seconds if timed else ASSUMED_BUILD_COST

    def open(self, history: History, point: int, case: str | None, *, strict: bool = False) -> dict[str, Job]:
        """The point's jobs by case, ready to run; none if it is untestable. `strict` lets bad input through."""
        side = history.side(point)
        if side in self.untestable:
            return {}
        try:
            if side in self._jobs:
                history.activate(point)
            else:
                self._jobs[side] = self._prepare(history, point, case)
        except UntestableError as error:
            self.give_up(side, str(error), error.log)
        except InputError as error:
            if strict:
                raise InputError(f"at {history.short_name(point)}: {error}") from error
            self.give_up(side, str(error))
        return self._jobs.get(side, {})

    def give_up(self, side: str, reason: str, log: str = "") -> None:
        self.untestable[side] = (reason, log)
        self.session.set_note("untestable", self.untestable)
        self.session.listener.announce(f"  cannot be tested: {reason}")

    def run(self, wanted: Mapping[str, int], jobs: Mapping[str, Job], tests: tuple[str, ...] = ()) -> None:
        """That many more attempts of each case. Raises `StoppedError` once the run must end."""
        self.check_limits()
        chosen = [jobs[case] for case in wanted]
        if new := [job.key for job in chosen if job.key not in self._sightings]:
            self.session.register(chosen)
            self.session.set_note("jobs", [*self._sightings, *new])
            self._sightings |= {key: [] for key in new}
        steps = [step for job in chosen for step in self._steps(job, wanted[job.key[0]], len(chosen), tests)]
        allowed = steps if self._max_runs is None else steps[: self._max_runs - self.attempts]
        policy, started = Listed((step,) for step in allowed), time.monotonic()
        ending = self.session.execute(chosen, policy)
        if policy.attempts:
            seconds = (time.monotonic() - started) / len(policy.attempts)
            self.run_seconds = (3 * self.run_seconds + seconds) / 4 if self.run_seconds else seconds
        for attempt in policy.attempts:
            self._keep(attempt.job, [Sighting(attempt)])
        if ending is not Ending.DONE:
            raise StoppedError(_STOPS[ending])
        if len(allowed) < len(steps):
            raise StoppedError("max_runs")

    def check_limits(self) -> None:
        if self._max_runs is not None and self.attempts >= self._max_runs:
            raise StoppedError("max_runs")
        if time.monotonic() >= self.session.deadline:
            raise StoppedError("budget")

    def _steps(self, job: Job, count: int, sharers: int, tests: tuple[str, ...]) -> list[Step]:
        if not (self._question.deterministic or job.request.case.deterministic or job.settled):
            count = max(count, self.session.slots_for([job]) // sharers)
        start = 1 + max((sighting.number for sighting in self._sightings[job.key]), default=-1)
        return [Step(job.key, number, tests) for number in range(start, start + count)]

    def _keep(self, key: JobKey, sightings: list[Sighting]) -> None:
        self._sightings.setdefault(key, []).extend(sightings)
        self.attempts += len(sightings)
        self.runs += sum(bool(sighting.counted("")) for sighting in sightings)
        self.hits += sum(any(result.hits for result in sighting.results) for sighting in sightings)

    def _prepare(self, history: History, point: int, case: str | None) -> dict[str, Job]:
        self.check_limits()
        side, started = history.side(point), time.monotonic()
        is_build = point not in history.built() and not any(side == each for _, each in self._sightings)
        if is_build:
            self.session.listener.announce(f"Building {history.short_name(point)}  {self.status()}".rstrip())
        try:
            jobs = history.jobs_at(point, case)
        except (UntestableError, InputError):
            self._count_build(is_build)
            raise
        if is_build:
            self._build_seconds.append(time.monotonic() - started)
        self._count_build(is_build)
        if not jobs:
            raise UntestableError(f"its suite has no case {case}" if case else "no case is selected")
        if not self.simulated and any(job.simulated for job in jobs):
            self.simulated = True
            self.session.set_note("simulated", True)
        return {job.key[0]: job for job in self._calibrated(jobs)}

    def _count_build(self, is_build: bool) -> None:
        if is_build:
            self.builds += 1
            self.session.set_note("builds", self.builds)

    def _calibrated(self, jobs: list[Job]) -> list[Job]:
        """The good end is opened first, so its outputs are the ones expected, wherever the launch is the same."""
        expected: dict[str, str] = self.session.note("expected outputs") or {}
        like = [
            replace(job, request=replace(job.request, blobs={"calibration": expected[_launch_of(job)]}))
            for job in jobs
            if _launch_of(job) in expected
        ]
        jobs = self.session.calibrate(jobs, like=like)
        found = {_launch_of(job): outputs for job in jobs if (outputs := job.request.blobs.get("calibration"))}
        if found.keys() - expected.keys():
            self.session.set_note("expected outputs", found | expected)
        return jobs


def _launch_of(job: Job) -> str:
    case = job.request.case
    if not isinstance(case.body, Launch):
        return ""
    return digest_of([case.id, case.body.args, sorted(case.file_digests.values())])


class _Totals(Listener):
    """The engine counts one batch at a time; the user wants to see the whole bisect."""

    def __init__(self, listener: Listener, bench: Bench) -> None:
        self._listener, self._bench = listener, bench

    def announce(self, line: str) -> None:
        self._listener.announce(line)

    def status(self, text: str) -> None:
        self._listener.status(text)

    def progress(self, progress: Progress) -> None:
        bench = self._bench
        self._listener.progress(
            Progress(bench.attempts + progress.attempts, bench.hits + progress.hits, None, bench.status)
        )

"""`replay` runs one stored attempt again, with its own seed, artifact and inputs."""

from msgspec.structs import replace

from regress.cache import has_blob
from regress.db.reading import StoredAttempt
from regress.engine.policy import FixedOrders, StopReason
from regress.engine.session import Session
from regress.errors import InputError, MachineError
from regress.model import Job, Outcome, Record, Result, Step


class Replay(Record):
    original: StoredAttempt
    result: Result

    @property
    def simulator_models(self) -> tuple[int, int] | None:
        """The versions of the simulator's model then and now, if they differ. Version 0.1.0 had model 1."""
        then, now = self.original.attempt.results[0].evidence.get("model", 1), self.result.evidence.get("model")
        return (then, now) if self.original.job.simulated and now not in (None, then) else None

    @property
    def is_same(self) -> bool:
        before = self.original.attempt.results[0]
        return (before.outcome, before.message) == (self.result.outcome, self.result.message)


def runner_to_replay(original: StoredAttempt) -> str:
    if original.job.request.is_imported:
        raise InputError(f"attempt {original.id} was imported, so it cannot be replayed; `regress show` prints it")
    if original.attempt.seconds == 0:
        raise InputError(f"attempt {original.id} was not executed by regress, so there is nothing to replay")
    return original.job.request.runner


def replay(session: Session, original: StoredAttempt) -> Replay:
    """Nothing is stored: an attempt picked for its outcome would bias any rate that counted it."""
    before, attempt = original.attempt.results[0], original.attempt
    job = original.job if all(map(has_blob, original.job.request.blobs.values())) else rebuilt_job(session, original)
    policy = FixedOrders([(Step(job.key, attempt.number, attempt.tests),)])
    stop_reason = session.execute_unstored([job], policy, lambda job, number: attempt.seed)
    if stop_reason is StopReason.INTERRUPTED:
        raise KeyboardInterrupt
    if not policy.attempts:
        raise MachineError("no device is left to replay it on")
    again = policy.attempts[0]
    same_test = (result for result in again.results if result.test == before.test)
    result = next(same_test, None)
    if result is None and not before.test:  # This time only inner tests have results, so the worst is taken.
        result = max(again.results, key=lambda each: (each.hits, each.outcome is Outcome.ERROR, each.runs))
    return Replay(original, result or Result(Outcome.ERROR, before.test, "the test did not run this time"))


def rebuilt_job(session: Session, original: StoredAttempt) -> Job:
    """Builds the job again, for a cache that lacks its blobs. Refuses it if the artifact or the inputs differ."""
    from regress.engine.calibration import expecting_outputs

    stored = original.job.request
    [job] = session.plan([stored.case], stored.toolchain, original.job.side)
    outputs = stored.blobs.get("calibration")
    if outputs and not job.settled and has_blob(outputs):
        job = expecting_outputs(job, outputs)
    roles = ("artifact", "workload", "program")
    if job.settled or any(job.request.blobs.get(role) != stored.blobs.get(role) for role in roles):
        raise InputError(
            f"attempt {original.id} cannot be replayed: its artifact or inputs are no longer in the cache, and "
            f"{stored.case.source} now gives others; put the suite's files back as they were"
        )
    return replace(job, request=replace(job.request, env=stored.env))

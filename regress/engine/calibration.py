"""Finds the expected bits of outputs that have no reference: the commonest of a few uncounted runs."""

from collections.abc import Sequence

import msgspec
from msgspec.structs import replace

from regress.cache import read_blob, store_blob
from regress.model import Attempt, Job, Launch, Outcome, Result

# Each round gives the total number of runs, and how many of them must agree.
MAJORITY = (5, 3)
PLURALITY = (30, 4)  # A kernel that races in half its runs often has no majority of five.
ANY_OUTPUT = (30, 1)
NO_MAJORITY = "no majority"


def rounds_for(kind: str) -> list[tuple[int, int]]:
    """A plain run measures against any output. A command that compares rates needs one that repeats."""
    if kind in ("gate", "compare", "bisect", "amplify"):
        return [MAJORITY, PLURALITY]
    return [MAJORITY, PLURALITY, ANY_OUTPUT]


def may_give_outputs(attempts: Sequence[Attempt]) -> bool:
    """Whether another round is worth running. A crash may be flaky, but more timeouts would take too long."""
    results = [attempt.results[0] for attempt in attempts]
    return any(result.outputs or result.outcome is Outcome.CRASH for result in results)


def needs_calibration(job: Job) -> bool:
    launch = job.request.case.body
    if job.settled or not isinstance(launch, Launch) or launch.reference:
        return False
    from regress.suite.data import read_workload

    return any(each.output and each.expected is None for each in read_workload(job.request.blobs["workload"]).buffers)


def commonest_outputs(job: Job, attempts: Sequence[Attempt], needed: int) -> str | None:
    """Returns their blob, NO_MAJORITY if the outputs disagree, or None if too few runs gave outputs."""
    from regress.suite.data import read_workload
    from regress.suite.judging import commonest

    samples = [attempt.results[0].outputs for attempt in attempts if attempt.results[0].outputs]
    workload = read_workload(job.request.blobs["workload"])
    outputs = commonest(workload, samples, needed)
    if outputs is not None:
        return store_blob(msgspec.msgpack.encode(outputs))
    return NO_MAJORITY if samples and commonest(workload, samples, len(samples)) is None else None


def expecting_outputs(job: Job, outputs: str) -> Job:
    """The job that expects what `commonest_outputs` found."""
    from regress.suite.data import read_workload, store_workload
    from regress.suite.judging import expecting

    if outputs == NO_MAJORITY:
        message = "the output differs from run to run: no majority among the calibration runs"
        return replace(job, settled=Result(Outcome.FAIL, message=message, signature="fail: no steady output"))
    blobs = job.request.blobs
    workload = expecting(read_workload(blobs["workload"]), msgspec.msgpack.decode(read_blob(outputs)))
    blobs = blobs | {"workload": store_workload(workload), "calibration": outputs}
    return replace(job, request=replace(job.request, blobs=blobs))


def without_outputs(job: Job, attempts: Sequence[Attempt]) -> Job:
    """The job to run when most calibration runs gave no output. Its crashes and hangs are measured like any hit."""
    if outputs := commonest_outputs(job, attempts, 1):
        return expecting_outputs(job, outputs)
    results = [attempt.results[0] for attempt in attempts]
    if any(result.hits for result in results):
        return job
    return replace(job, settled=max(results, key=lambda result: result.machine_fault))

"""Whether two jobs would do the very same thing, so that comparing them could only measure chance."""

from regress.model import Job, StaticCheck


def has_identical_code(baseline: Job, candidate: Job) -> bool:
    return baseline.code_digest is not None and baseline.code_digest == candidate.code_digest


def runs_identically(baseline: Job, candidate: Job) -> bool:
    if baseline.settled or candidate.settled or not has_identical_code(baseline, candidate):
        return False
    return _surroundings(baseline) == _surroundings(candidate)


def _surroundings(job: Job) -> tuple[object, ...]:
    request, toolchain = job.request, job.request.toolchain
    on_gpu = not (job.simulated or isinstance(request.case.body, StaticCheck))
    return (
        request.case,
        request.runner,
        toolchain.root if on_gpu else None,  # An install may bring a GPU runtime of its own.
        toolchain.launcher,
        toolchain.launcher_digest,
        toolchain.env,
        toolchain.runner_settings.get(request.runner, {}),
    )

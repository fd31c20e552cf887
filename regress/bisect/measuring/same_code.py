"""Recognises points that would run the very same launch, and so can share their evidence."""

from pathlib import Path

from msgspec.structs import replace

from regress.bisect.git.builder import KERNEL_CACHES
from regress.model import Job, Kernel, Launch, digest_of


def behaviour_digest(job: Job) -> str | None:
    """A digest of all that decides the job's hit rate, or None where regress cannot see all of that."""
    request = job.request
    case, toolchain = request.case, request.toolchain
    # A command or a launcher may run anything that the build made, and so may a program in a checkout.
    is_self_contained = isinstance(case.body, Launch) or (
        "program" in request.blobs and "REGRESS_CHECKOUT" not in request.env
    )
    if not is_self_contained or toolchain.launcher or job.settled or not job.code_digest:
        return None
    if not job.simulated and toolchain.root and any(Path(toolchain.root).glob("lib/libamdhip64*")):
        return None  # The toolchain brings its own HIP runtime, and the change may be in that.
    env = {name: value for name, value in request.env.items() if not _differs_at_every_point(name)}
    body = replace(case.body, kernel=Kernel("")) if isinstance(case.body, Launch) else case.body
    data = [request.blobs.get(role) for role in ("workload", "calibration", "program")]
    return digest_of(
        [job.code_digest, replace(case, body=body, env=env), data, request.runner, toolchain.runner_settings]
    )


def _differs_at_every_point(variable: str) -> bool:
    return variable.startswith("REGRESS_") or variable in KERNEL_CACHES

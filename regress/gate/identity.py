"""Whether two jobs would do the very same thing, so that comparing them could only measure chance."""

import re
from collections.abc import Sequence
from pathlib import Path

from regress.model import Command, Job

_SIDE_VARIABLES = re.compile(r"REGRESS_(CC|TOOLCHAIN|BUILD_DIR)")


def has_identical_code(baseline: Job, candidate: Job) -> bool:
    return baseline.code_digest is not None and baseline.code_digest == candidate.code_digest


def runs_identically(baseline: Job, candidate: Job) -> bool:
    if baseline.settled or candidate.settled or not has_identical_code(baseline, candidate):
        return False
    return _surroundings(baseline) == _surroundings(candidate)


def same_binary_warnings(pairs: Sequence[tuple[Job, Job]]) -> tuple[str, ...]:
    cases = [candidate.request.case.id for baseline, candidate in pairs if _seems_one_binary(baseline, candidate)]
    if not cases:
        return ()
    names = cases[0] + (f" and {len(cases) - 1:,} more" if cases[1:] else "")
    if pairs[0][0].request.toolchain.digest == pairs[0][1].request.toolchain.digest:
        return (f"both sides run the same binary in {names}, with the same toolchain",)
    return (
        f"both sides run the same binary in {names}, unless the command itself reads $REGRESS_CC or "
        "$REGRESS_TOOLCHAIN. To compare compilers, give the case a `build` step that writes to $REGRESS_BUILD_DIR",
    )


def _seems_one_binary(baseline: Job, candidate: Job) -> bool:
    """Whether nothing that regress can see makes a command differ between the sides."""
    case = candidate.request.case
    if baseline.settled or candidate.settled or not isinstance(case.body, Command) or case.body.program:
        return False
    if (baseline.request.case.body, baseline.request.case.env) != (case.body, case.env):
        return False
    before, after = baseline.request.toolchain, candidate.request.toolchain
    if case.simulate and before.runner_settings.get("sim") != after.runner_settings.get("sim"):
        return False
    if (before.env, before.launcher, before.launcher_digest) != (after.env, after.launcher, after.launcher_digest):
        return False
    if before.digest == after.digest:
        return True
    build_folder = candidate.request.env.get("REGRESS_BUILD_DIR")
    if build_folder and any(Path(build_folder).glob("*")):
        return False
    return not _SIDE_VARIABLES.search(f"{case.body.line} {case.env}")


def _surroundings(job: Job) -> tuple[object, ...]:
    """Everything but the machine code that can change the job's results."""
    request, toolchain = job.request, job.request.toolchain
    on_gpu = not (job.simulated or request.case.is_static)
    return (
        request.case,
        request.runner,
        request.blobs.get("program"),  # Its host code may differ where its device code does not.
        toolchain.root if on_gpu else None,  # An install may bring a GPU runtime of its own.
        toolchain.launcher,
        toolchain.launcher_digest,
        toolchain.env,
        toolchain.runner_settings.get("sim" if request.case.simulate else request.runner, {}),
    )

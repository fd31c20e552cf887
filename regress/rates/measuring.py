"""`run` and `repeat`: every case on every toolchain, until its stopping rule is met."""

from collections.abc import Sequence

from regress.engine.session import Session
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Case, Command, Job
from regress.rates.stopping import RepeatPolicy, StoppingRule
from regress.rates.summary import RunSummary, rows_of


def measure(
    session: Session,
    cases: Sequence[Case],
    toolchains: Sequence[str],
    rule: StoppingRule,
    max_runs: int | None = None,
) -> RunSummary:
    jobs = plan_matrix(session, cases, toolchains)
    identities = {job.side: job.request.toolchain.digest for job in jobs}
    session.begin({"cases": cases, "toolchains": identities, "stopping rule": rule})
    jobs = session.calibrate(jobs)
    policy = RepeatPolicy(jobs, rule, max_runs=max_runs, slots=session.slots_for(jobs))
    ending = session.execute(jobs, policy)
    rows = rows_of(policy, session.attempt_id)
    session.finish()
    readers = sorted({reader for evidence in policy.evidence for reader in evidence.readers})
    return RunSummary(session.run, session.seed, str(session.database.path), rule, ending, rows, readers)


def plan_matrix(session: Session, cases: Sequence[Case], toolchains: Sequence[str]) -> list[Job]:
    """A job for each case and toolchain, with a case's jobs side by side."""
    if not toolchains:
        jobs = plan_with_default(session, cases)
    else:
        from regress.toolchains.resolve import check_spelling, resolve_toolchain

        for spec in toolchains:
            check_spelling(spec)
        resolved = [resolve_toolchain(spec) for spec in dict.fromkeys(toolchains)]
        jobs = [job for toolchain in resolved for job in session.plan(cases, toolchain)]
    position = {case.id: index for index, case in enumerate(cases)}
    return sorted(jobs, key=lambda job: position[job.request.case.id])


def plan_with_default(session: Session, cases: Sequence[Case]) -> list[Job]:
    """Kernels get the newest usable compiler. Commands need none, though a build step takes one if it is there."""
    plain = [case for case in cases if isinstance(case.body, Command) and case.body.build is None]
    built = [case for case in cases if not isinstance(case.body, Command) or case.body.build is not None]
    toolchain = NO_TOOLCHAIN
    if built:
        from regress.toolchains.resolve import default_toolchain

        try:
            toolchain = default_toolchain(case.arch for case in built)
            session.listener.announce(f"Using {toolchain.name}, the newest usable toolchain found")
        except InputError:
            if not all(isinstance(case.body, Command) for case in built):
                raise
    return session.plan(built, toolchain) + session.plan(plain, NO_TOOLCHAIN)

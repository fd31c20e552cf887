"""`run` and `repeat`: every case on every toolchain, until its stopping rule is met."""

from collections.abc import Sequence

from msgspec.structs import replace

from regress.engine.session import Session
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Case, Command, Job, Record, Toolchain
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
    session.begin({"cases": cases, "toolchains": identities, "stopping rule": replace(rule, until_budget=False)})
    summary = measure_jobs(session, jobs, _as_first_asked(session, rule), max_runs)
    session.finish()
    return summary


class _State(Record):
    until_budget: bool | None = None  # As the run was started. None until that has been stored.


def _as_first_asked(session: Session, rule: StoppingRule) -> StoppingRule:
    """A budget that is added on resume only limits the run. It does not become the stopping rule."""
    until_budget = session.load_state(_State).until_budget
    if until_budget is None:
        session.save_state(_State(rule.until_budget))
        return rule
    if until_budget and not rule.until_budget:
        raise InputError(f"run {session.run} ends only with its budget; give --budget beside --resume")
    return replace(rule, until_budget=until_budget)


def measure_jobs(session: Session, jobs: Sequence[Job], rule: StoppingRule, max_runs: int | None = None) -> RunSummary:
    jobs = session.calibrate(jobs)
    policy = RepeatPolicy(jobs, rule, max_runs=max_runs, slots=session.slots_for(jobs))
    stop_reason = session.execute(jobs, policy)
    rows = rows_of(policy, session.attempt_id)
    readers = sorted({reader for evidence in policy.evidence for reader in evidence.readers})
    database = str(session.database.path)
    return RunSummary(session.run, session.seed, database, rule, stop_reason, rows, readers, session.origin)


def plan_matrix(session: Session, cases: Sequence[Case], toolchains: Sequence[str]) -> list[Job]:
    """A job for each case and toolchain, with a case's jobs side by side."""
    if not toolchains:
        built = [case for case in cases if is_built(case)]
        default = toolchain_by_default(built)
        if default.compiler:
            session.listener.announce(f"Using {default.name}, the newest usable toolchain found")
        jobs = session.plan(built, default) + session.plan([case for case in cases if not is_built(case)], NO_TOOLCHAIN)
    else:
        from regress.toolchains.resolve import check_spelling, resolve_toolchain

        for spec in toolchains:
            check_spelling(spec)
        resolved = [resolve_toolchain(spec) for spec in dict.fromkeys(toolchains)]
        jobs = [job for toolchain in resolved for job in session.plan(cases, toolchain)]
    position = {case.id: index for index, case in enumerate(cases)}
    return sorted(jobs, key=lambda job: position[job.request.case.id])


def is_built(case: Case) -> bool:
    return case.kernel is not None or (isinstance(case.body, Command) and case.body.build is not None)


def toolchain_by_default(cases: Sequence[Case]) -> Toolchain:
    """Kernels get the newest usable compiler. Commands need none, though a build step takes one if it is there."""
    if not any(map(is_built, cases)):
        return NO_TOOLCHAIN
    from regress.toolchains.resolve import default_toolchain

    try:
        return default_toolchain(case.arch for case in cases)
    except InputError:
        if not any(case.kernel for case in cases):
            return NO_TOOLCHAIN
        raise

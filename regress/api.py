"""Public: regress from Python. Each function does what the command of its name does, and prints nothing."""

import os
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal, TypedDict, Unpack

import msgspec

from regress.errors import ExitCode, InputError, MachineError, RegressError, suggestion
from regress.model import NO_TOOLCHAIN, Case
from regress.plugins.manager import reporters
from regress.reports.document import Report
from regress.suite.loading import load_cases

if TYPE_CHECKING:
    from regress.engine.session import Session

__all__ = ["Answer", "InputError", "MachineError", "Options", "RegressError", "bisect", "gate", "load", "query", "run"]

_Path = str | os.PathLike[str]
_Suites = _Path | Iterable[_Path]


class Options(TypedDict, total=False):
    """What every function that runs anything also takes. Times are in seconds."""

    db: _Path
    jobs: int
    runner: str
    timeout: float
    budget: float
    seed: int
    resume: bool | int
    scheduler: str
    commit: str
    simulate: bool
    races: bool


class Answer:
    """`data` is the object that `--json` prints, and `exit_code` is the command's."""

    def __init__(self, report: Report) -> None:
        self._report = report
        self.exit_code = int(report.exit_code)
        self.data: dict[str, Any] = msgspec.json.decode(self.render("json"))

    def render(self, format: str = "terminal") -> str:
        """As "terminal", "markdown", "junit", "json" or a plugin's format."""
        import click

        known = reporters()
        if format not in known:
            raise InputError(f"there is no format {format!r}; {suggestion(format, known)}")
        return click.unstyle(known[format].render(self._report))


def load(suites: _Suites, select: str | None = None) -> list[Case]:
    """The cases of suite files or folders. `select` is a `-k` expression."""
    return load_cases(map(Path, [suites] if isinstance(suites, str | os.PathLike) else suites), select)


def run(
    suites: _Suites,
    *,
    select: str | None = None,
    toolchains: Sequence[str] = (),
    repeat: int | None = None,
    until_hits: int | None = None,
    rule_out: float | None = None,
    max_runs: int | None = None,
    **options: Unpack[Options],
) -> Answer:
    """Hit rates. `rule_out` is a fraction: 0.01 for 1%."""
    from regress.rates.measuring import measure
    from regress.rates.stopping import stopping_rule
    from regress.reports.rates import run_report

    _check(counts={"repeat": repeat, "until_hits": until_hits, "max_runs": max_runs}, rates={"rule_out": rule_out})
    rule = stopping_rule(repeat, until_hits, rule_out, has_budget=options.get("budget") is not None)
    toolchains = [toolchains] if isinstance(toolchains, str) else toolchains
    with _session("run", options) as session:
        return _answer(run_report(measure(session, load(suites, select), toolchains, rule, max_runs)))


def gate(
    suites: _Suites,
    *,
    baseline: str,
    candidate: str,
    select: str | None = None,
    tolerance: float = 0.10,
    metric_threshold: float = 0.05,
    max_runs: int = 1000,
    **options: Unpack[Options],
) -> Answer:
    """Accepts or rejects the candidate toolchain: see `data["decision"]`."""
    from regress.gate.driver import GateSide, run_gate
    from regress.gate.summary import GateOptions
    from regress.reports.gate import gate_report
    from regress.toolchains.resolve import resolve_toolchain

    _check(counts={"max_runs": max_runs}, rates={"tolerance": tolerance, "metric_threshold": metric_threshold})
    cases = load(suites, select)
    before, after = (GateSide(spec, cases, resolve_toolchain(spec)) for spec in (baseline, candidate))
    with _session("gate", options) as session:
        summary = run_gate(session, before, after, GateOptions(tolerance, max_runs, metric_threshold))
        report = gate_report(summary)
        session.finish(report.data)
    return _answer(report)


def bisect(
    repo: _Path,
    *,
    good: str,
    bad: str,
    command: str | Sequence[str] | None = None,
    suite: _Path | None = None,
    select: str | None = None,
    build: str | None = None,
    toolchain: str | None = None,
    find: Literal["break", "fix"] = "break",
    confidence: float = 0.95,
    max_runs: int | None = None,
    **options: Unpack[Options],
) -> Answer:
    """Searches a git history, with either `command` or `suite` as the test: see `data["culprits"]`."""
    from regress.bisect.git.builder import BuildOptions
    from regress.bisect.git.commits import GitBisect, bisect_git
    from regress.bisect.git.repository import Repository
    from regress.bisect.git.targets import CommandTarget, SuiteTarget, Target
    from regress.bisect.measuring.symptom import BisectOptions
    from regress.reports.bisect import bisect_report
    from regress.suite.adhoc import command_case
    from regress.toolchains.resolve import resolve_toolchain

    _check(counts={"max_runs": max_runs}, rates={"confidence": confidence})
    if find not in ("break", "fix"):
        raise InputError(f"find is 'break' or 'fix', not {find!r}")
    repository = Repository.at(Path(repo))
    good, bad = repository.resolve(good, "good"), repository.resolve(bad, "bad")
    target: Target
    if command is not None and suite is None:
        target = CommandTarget(command_case(command, suite="bisect"))
    elif suite is not None and command is None:
        target = SuiteTarget(repository, Path(suite), select, bad)
    else:
        raise InputError("give one test: either `command` or `suite`")
    compiler = resolve_toolchain(toolchain) if toolchain else NO_TOOLCHAIN
    plan = GitBisect(repository, good, bad, target, BuildOptions(build), compiler)
    with _session("bisect", options) as session:
        question = BisectOptions(find_fix=find == "fix", confidence=confidence)
        report = bisect_report(bisect_git(session, plan, question, max_runs))
        session.finish(report.data)
    return _answer(report)


def query(
    select: str | None = None, *, toolchain: str | None = None, runner: str | None = None, db: _Path | None = None
) -> Answer:
    """The stored hit rates, as `regress history` gives them."""
    from regress.history.query import read_history
    from regress.reports.history import history_report

    return Answer(history_report(read_history(Path(db) if db else None, select, toolchain=toolchain, runner=runner)))


def _answer(report: Report) -> Answer:
    if report.exit_code is ExitCode.INTERRUPTED:
        raise KeyboardInterrupt  # What finished is stored; the caller's own program should stop too.
    return Answer(report)


def _check(counts: dict[str, int | None], rates: dict[str, float | None]) -> None:
    for name, count in counts.items():
        if count is not None and not (isinstance(count, int) and count >= 1):
            raise InputError(f"{name} is a count of 1 or more, not {count!r}")
    for name, rate in rates.items():
        if rate is not None and not (isinstance(rate, float) and 0 < rate < 1):
            raise InputError(f"{name} is a fraction between 0 and 1, such as 0.1 for 10%, not {rate!r}")


def _session(kind: str, options: Options) -> "Session":
    from regress.engine.session import Session
    from regress.engine.settings import Resume, Settings

    if unknown := options.keys() - Options.__annotations__.keys():
        raise TypeError(f"there is no option {min(unknown)!r}; {suggestion(min(unknown), Options.__annotations__)}")
    values: dict[str, Any] = dict(options)
    slots, resume = values.pop("jobs", None), values.pop("resume", None)
    _check(counts={"jobs": slots}, rates={})
    for name in ("timeout", "budget"):
        if (seconds := values.get(name)) is not None and not (isinstance(seconds, int | float) and 0 < seconds < inf):
            raise InputError(f"{name} is a number of seconds above 0, not {seconds!r}")
    if (seed := values.get("seed")) is not None and not (isinstance(seed, int) and 0 <= seed < 2**63):
        raise InputError(f"seed is an integer from 0 to 2**63 - 1, not {seed!r}")
    values["timeout"] = float(values["timeout"]) if values.get("timeout") else None  # As the command line gives it.
    which = Resume(None if resume is True else resume) if resume else None
    return Session(kind, Settings(slots=slots, resume=which, **values))

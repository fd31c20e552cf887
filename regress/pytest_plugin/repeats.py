"""`--regress-repeat` and its marker: runs a Python test many times, and stores each as an attempt."""

import sys
import time
from functools import cache

import pytest
from _pytest.runner import runtestprotocol
from msgspec.structs import replace

from regress.db import reading
from regress.db.database import Database
from regress.engine.local import this_host
from regress.engine.seeds import seed_of
from regress.flaky.intervals import describe, rate_of
from regress.flaky.signatures import signed
from regress.model import Attempt, Case, Command, Job, Outcome, Request, Result, Tally
from regress.outputs.assertions import AssertionReader
from regress.outputs.runtime import RuntimeReader
from regress.outputs.scanner import Scanner
from regress.pytest_plugin import MARKER, PROPERTY, SIMULATION
from regress.pytest_plugin.run import database_of, session_of
from regress.reports.text import excerpt, one_line, printable
from regress.toolchains.labels import label_toolchain

_LOG_LINES = 200


def run_repeatedly(item: pytest.Item, nextitem: pytest.Item | None) -> None:
    """pytest gets one report: that of the first failure, or else of the first xfail, pass or skip."""
    session, job = session_of(item.config), _job(item.config, item.nodeid)
    session.register([job])
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    count, tally = _count(item), Tally()
    shown: list[pytest.TestReport] = []
    shown_severity: tuple[int, ...] = ()
    for number in range(count):
        seed, started = seed_of(session.seed, job.key, number), time.monotonic()
        # Naming its own parent as what comes next keeps the fixtures of wider scope alive.
        following = nextitem if number == count - 1 else item.parent
        reports, subtests = _run_once(item, following, seed)
        result = _result([*(report for report in subtests if report.failed), *reports])
        if simulation := item.config.pluginmanager.get_plugin(SIMULATION):
            result = simulation.judged(result)
        session.store([Attempt(job.key, number, seed, this_host(), time.time(), time.monotonic() - started, (result,))])
        tally.add(result)
        if (severity := (any(report.failed for report in reports), result.hits, result.runs)) > shown_severity:
            shown, shown_severity = reports, severity
    line = one_line(f"{job.request.case.id}: {tally.verdict}, {describe(rate_of(tally.hits, tally.runs, fixed=True))}")
    for report in shown:
        report.user_properties.append((PROPERTY, line))
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)


def record_crash(config: pytest.Config, run_uuid: str, nodeid: str, report: pytest.TestReport) -> None:
    """Stores a dead worker as a crash of the test, if that test was being repeated."""
    with Database(database_of(config)) as database, database.reading() as connection:
        run = reading.run_with_uuid(connection, run_uuid)
        jobs = reading.jobs_of(connection, run[0]) if run else {}
        mine = [(job_id, job) for job_id, job in jobs.items() if job.request.case.name == nodeid]
        done = sum(1 for job_id, job in mine for _ in reading.attempts_of(connection, job_id, job.key))
    for _, job in mine:
        session = session_of(config, run_uuid)
        result = Result(Outcome.CRASH, message="the pytest worker died", signature="crash: the pytest worker died")
        session.register([job])
        seed = seed_of(session.seed, job.key, done)
        session.store([Attempt(job.key, done, seed, this_host(), time.time(), 0, (result,))])
        report.user_properties.append((PROPERTY, one_line(f"{job.request.case.id}: crashed in attempt {done + 1}")))


def _count(item: pytest.Item) -> int:
    marker = item.get_closest_marker(MARKER)
    given = [*marker.args, *marker.kwargs.values()] if marker else []
    count = item.config.option.regress_repeat or (given[0] if len(given) == 1 else None)
    if not isinstance(count, int) or count < 1:
        pytest.exit(f"{item.nodeid}: write the marker as {MARKER}(20)", pytest.ExitCode.USAGE_ERROR)
    return count


class _Subtests:
    """Collects the reports of subtests. They go straight to pytest, and the test's own report passes regardless."""

    def __init__(self) -> None:
        self.reports: list[pytest.TestReport] = []

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        self.reports.append(report)


def _run_once(
    item: pytest.Item, following: object, seed: int
) -> tuple[list[pytest.TestReport], list[pytest.TestReport]]:
    # Each attempt gets a fresh instance of its class, and only its own captured output.
    item._report_sections.clear()
    if getattr(item, "cls", None) is not None:
        vars(item).pop("_instance", None)
        vars(item)["_obj"] = None
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REGRESS_SEED", str(seed))
        subtests = _subtests_of(item.config)
        subtests.reports = []
        return runtestprotocol(item, log=False, nextitem=following), subtests.reports  # type: ignore[arg-type]


@cache
def _subtests_of(config: pytest.Config) -> _Subtests:
    config.pluginmanager.register(subtests := _Subtests())
    return subtests


def _result(reports: list[pytest.TestReport]) -> Result:
    """A fixture that fails is an `error`: the test itself showed nothing. An xfail that fails is still a hit."""
    for report in reports:
        if isinstance(report.longrepr, str) and report.longrepr.startswith("[XPASS(strict)]"):
            continue  # pytest fails it for passing.
        if report.failed or (report.skipped and report.when == "call" and hasattr(report, "wasxfail")):
            outcome = Outcome.FAIL if report.when == "call" else Outcome.ERROR
            message = printable(getattr(getattr(report.longrepr, "reprcrash", None), "message", str(report.longrepr)))
            log = printable(excerpt(f"{report.longreprtext}\n{report.capstdout}\n{report.capstderr}", _LOG_LINES))
            return replace(_judged(outcome, excerpt(message, _LOG_LINES), printable(report.longreprtext)), log=log)
        if report.skipped:
            return Result(Outcome.SKIP, message=report.longrepr[2] if isinstance(report.longrepr, tuple) else "")
    return Result(Outcome.PASS)


def _judged(outcome: Outcome, message: str, traceback: str) -> Result:
    """The traceback tells which assertion failed, and whether the GPU or the machine was at fault."""
    scanner = Scanner([RuntimeReader(), AssertionReader()])
    scanner.feed_text(traceback)
    record = scanner.finish().case
    if record.outcome is not Outcome.ERROR:
        record.outcome, record.message = outcome, message
    return signed(record.result())


def _job(config: pytest.Config, nodeid: str) -> Job:
    simulate = config.option.regress_simulate
    command = Command((sys.executable, "-m", "pytest", nodeid), str(config.rootpath))
    case = Case(f"pytest::{nodeid}", command, "pytest", nodeid, simulate=simulate, races=config.option.regress_races)
    toolchain = label_toolchain(next(iter(config.option.regress_toolchain), None))  # A test brings its own compiler.
    return Job(Request(case, toolchain, "command"), toolchain.name, simulated=simulate)

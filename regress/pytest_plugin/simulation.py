"""`pytest --regress-simulate`: the tests see a simulated gfx1250, and each answers for the kernels that it launched."""

import importlib
import os
import secrets
import sys
import tempfile
from collections.abc import Generator
from pathlib import Path

import pytest

from regress.engine.seeds import SEED_BITS
from regress.errors import RegressError
from regress.flaky.signatures import signed
from regress.frameworks.environment import STARTUP_FOLDER
from regress.hip_runtime.environment import REPORT_FOLDER
from regress.hip_runtime.report import Event, EventStream, read_report
from regress.model import NO_TOOLCHAIN, Outcome, Result
from regress.pytest_plugin import SIMULATION
from regress.reports.text import printable
from regress.runners.command.simulated_results import NO_LAUNCH, OUTCOME_OF_EVENT, refusal_text
from regress.runners.command.simulation import simulation_variables
from regress.runners.sim.races import with_races

_SECTION = "simulated gfx1250"


def start_simulation(config: pytest.Config, races: bool) -> None:
    """An xdist worker, or a pytest that regress itself simulates, joins the simulation that it finds."""
    if REPORT_FOLDER not in os.environ:
        _set_environment(config, races)
        config.pluginmanager.register(SessionSummary(races))
    sys.path.append(str(STARTUP_FOLDER))
    importlib.import_module("regress_simulated_gpu").install()
    sys.path.pop()
    config.pluginmanager.register(Simulation(races), SIMULATION)


def _set_environment(config: pytest.Config, races: bool) -> None:
    seed = os.environ.get("REGRESS_SEED") or str(secrets.randbits(SEED_BITS))
    if not (seed.isascii() and seed.isdigit()):
        raise pytest.UsageError(f"regress: REGRESS_SEED must be a whole number, not {seed!r}")
    try:
        variables = simulation_variables(NO_TOOLCHAIN, races, os.environ)
    except RegressError as error:
        raise pytest.UsageError(f"regress: {error}") from error
    folder, patch = tempfile.TemporaryDirectory(prefix="regress-hip-"), pytest.MonkeyPatch()
    config.add_cleanup(folder.cleanup)
    config.add_cleanup(patch.undo)
    for name, value in (variables | {"REGRESS_SEED": seed, REPORT_FOLDER: folder.name}).items():
        patch.setenv(name, value)


class Simulation:
    """Charges each event to its test, in the process that runs the test."""

    def __init__(self, races_are_hits: bool) -> None:
        self._races_are_hits = races_are_hits
        self._events = EventStream(Path(os.environ[REPORT_FOLDER]))
        self._of_attempt: list[Event] = []

    @pytest.hookimpl(wrapper=True, tryfirst=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item, call: pytest.CallInfo[None]
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        """A hit becomes the test's exception, so that xfail applies to it. What is not modelled is never excused."""
        events = [event for event in self._events.take() if event.test == item.nodeid]
        self._of_attempt = events if call.when == "setup" else self._of_attempt + events
        cause = _cause_of_failure(events, self._races_are_hits)
        if cause and not _is_explained(call, cause):
            message = printable(cause.message)
            call.excinfo = pytest.CallInfo.from_call(lambda: pytest.fail(message, pytrace=False), call.when).excinfo
        report = yield
        if cause and OUTCOME_OF_EVENT.get(cause.kind) is Outcome.ERROR:
            report.outcome = "failed"
            vars(report).pop("wasxfail", None)
            vars(report)["regress_error"] = True
        if report.failed:
            lines = [*map(_described, events), f"To replay it, set REGRESS_SEED={os.environ.get('REGRESS_SEED')}"]
            report.sections.append((_SECTION, "\n".join(lines)))
        return report

    @pytest.hookimpl(tryfirst=True)
    def pytest_report_teststatus(self, report: pytest.TestReport) -> tuple[str, str, str] | None:
        return ("error", "E", "ERROR") if getattr(report, "regress_error", False) else None

    def judged(self, result: Result) -> Result:
        """The result to store for the attempt that has just ended, as `regress repeat --simulate` would give it."""
        cause = _cause_of_failure(self._of_attempt, self._races_are_hits)
        if cause and cause.kind != "race":
            outcome = OUTCOME_OF_EVENT[cause.kind]
            result = Result(outcome, message=cause.message, log=result.log, machine_fault=cause.kind == "machine")
        elif cause and cause.message in result.message:  # Only the race made it fail.
            result = Result(Outcome.PASS, log=result.log)
        races = [event.race for event in self._of_attempt if event.race]
        return signed(with_races(result, races, self._races_are_hits, stale_load=None))


class SessionSummary:
    """Lists the races, and fails the session for what no test answers for."""

    def __init__(self, races_are_hits: bool) -> None:
        self._races_are_hits = races_are_hits
        self._folder = Path(os.environ[REPORT_FOLDER])
        self._tests: set[str] = set()
        self._lines: list[str] = []

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        self._tests.add(nodeid)

    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        if not self._tests:
            return
        report = read_report(self._folder)
        outside = [event for event in report.events if event.test not in self._tests]
        races = {event.test: event for event in reversed(report.events) if event.race and event.test in self._tests}
        self._lines = [f"outside any test: {_described(event)}" for event in outside]
        self._lines += [f"{printable(test)}: {_described(event)}" for test, event in sorted(races.items())]
        self._lines += [f"{printable(refusal_text(each))}, so this is no pass" for each in report.unread_refusals[:1]]
        # A suite's cases are launched in other processes, which judge them.
        is_empty = not report.launches and not session.config.option.regress
        if is_empty:
            self._lines.append(f"{NO_LAUNCH}, so this is no pass")
        elif report.launches:
            self._lines.append(f"Launches: {report.launches:,}")
        is_no_pass = is_empty or report.unread_refusals or _cause_of_failure(outside, self._races_are_hits)
        if session.exitstatus == pytest.ExitCode.OK and is_no_pass:
            session.exitstatus = pytest.ExitCode.TESTS_FAILED

    def pytest_terminal_summary(self, terminalreporter: pytest.TerminalReporter) -> None:
        if self._lines:
            terminalreporter.section(_SECTION)
            terminalreporter.line("\n".join(self._lines))


def _cause_of_failure(events: list[Event], races_are_hits: bool) -> Event | None:
    faults = [event for event in events if event.kind != "race"]
    return next(iter(faults or (events if races_are_hits else [])), None)


def _is_explained(call: pytest.CallInfo[None], cause: Event) -> bool:
    """Whether the test's own exception should stand, with its traceback."""
    if call.excinfo is None or call.excinfo.errisinstance(pytest.skip.Exception):
        return False
    return cause.kind == "race" or cause.message in str(call.excinfo.value)


def _described(event: Event) -> str:
    return printable(f"in {event.kernel}: {event.message}" if event.kernel else event.message)

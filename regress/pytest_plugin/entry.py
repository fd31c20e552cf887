"""pytest loads this at every start, so it imports the rest of regress only when an option or the marker is used."""

import argparse
import contextlib

import pytest

from regress.pytest_plugin import MARKER, PROPERTY, SIMULATION


def _count(text: str) -> int:
    if int(text) < 1:
        raise pytest.UsageError("--regress-repeat takes a count of 1 or more")
    return int(text)


def pytest_addoption(parser: pytest.Parser) -> None:
    group = parser.getgroup("regress", "hit rates with regress")
    group.addoption("--regress", action="store_true", help="collect the cases of regress suites (*.toml) as tests")
    group.addoption("--regress-repeat", type=_count, metavar="N", help="run each test N times; store its hit rate")
    group.addoption("--regress-toolchain", action="append", default=[], metavar="T", help="as regress's --toolchain")
    group.addoption("--regress-runner", metavar="R", help="as regress's --runner")
    group.addoption("--regress-db", metavar="PATH", help="as regress's --db")
    group.addoption("--regress-simulate", action="store_true", help="run the tests' kernels on a simulated gfx1250")
    group.addoption("--regress-races", action="store_true", help="fail a test in which the simulator sees a race")


def pytest_load_initial_conftests(early_config: pytest.Config) -> None:
    """A conftest.py may already ask for the GPU."""
    _simulate_if_asked(early_config, early_config.known_args_namespace)


def _simulate_if_asked(config: pytest.Config, options: argparse.Namespace) -> None:
    if options.regress_simulate and not config.pluginmanager.has_plugin(SIMULATION):
        from regress.pytest_plugin.simulation import start_simulation

        start_simulation(config, options.regress_races)


def pytest_configure(config: pytest.Config) -> None:
    config.addinivalue_line("markers", f"{MARKER}(n): run this test n times, and store its hit rate with regress")
    if config.option.regress_races and not (config.option.regress_simulate or config.option.regress):
        raise pytest.UsageError("only the simulator sees races; add --regress-simulate to --regress-races")
    _simulate_if_asked(config, config.option)  # If a conftest.py loaded this plugin, the earlier hook never ran.
    if config.option.regress:
        from regress.pytest_plugin.suites import SuiteCollection

        config.pluginmanager.register(SuiteCollection(), "regress-suites")


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item: pytest.Item, nextitem: pytest.Item | None) -> bool | None:
    if not (item.config.option.regress_repeat or item.get_closest_marker(MARKER)) or item.path.suffix == ".toml":
        return None
    from regress.pytest_plugin.repeats import run_repeatedly

    run_repeatedly(item, nextitem)
    return True


@pytest.hookimpl(optionalhook=True)
def pytest_handlecrashitem(crashitem: str, report: pytest.TestReport) -> None:
    """An xdist worker died in a test. GPU faults often end that way, and the hit must not be lost."""
    from regress.errors import RegressError
    from regress.pytest_plugin.repeats import record_crash

    # The controller collects nothing and so sees no markers: the database tells whether the test was repeated.
    with contextlib.suppress(RegressError):
        record_crash(report.node.config, report.node.workerinput["testrunuid"], crashitem, report)


def pytest_terminal_summary(terminalreporter: pytest.TerminalReporter) -> None:
    reports = (report for group in terminalreporter.stats.values() for report in group)
    lines = {line for each in reports for key, line in getattr(each, "user_properties", ()) if key == PROPERTY}
    if lines:
        terminalreporter.section("hit rates (95% intervals)")
        for line in sorted(lines):
            terminalreporter.line(line)

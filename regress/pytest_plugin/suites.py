"""`pytest --regress`: each case of a suite, on each toolchain, is a test."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

import click
import pytest

from regress.engine.policy import StopReason
from regress.errors import ExitCode, RegressError
from regress.model import Case, Toolchain, Verdict
from regress.pytest_plugin import PROPERTY
from regress.pytest_plugin.run import session_of
from regress.rates.measuring import is_built, measure_jobs, toolchain_by_default
from regress.rates.stopping import StoppingRule
from regress.rates.summary import RunSummary
from regress.reports import terminal
from regress.reports.rates import row_line, run_report
from regress.suite.loading import is_suite_file, load_cases
from regress.toolchains.resolve import resolve_toolchain

_SOURCES = pytest.StashKey[dict[str, str]]()  # Each case's suite file.
_named = cache(resolve_toolchain)
_defaults: dict[tuple[str, type, bool], Toolchain] = {}


class SuiteCollection:
    def pytest_collect_file(self, file_path: Path, parent: pytest.Collector) -> pytest.Collector | None:
        return SuiteFile.from_parent(parent, path=file_path) if is_suite_file(Path(file_path.name)) else None


class SuiteFile(pytest.File):
    def collect(self) -> Iterator[pytest.Item]:
        toolchains = list(dict.fromkeys(self.config.option.regress_toolchain))
        try:
            cases = load_cases([self.path])
        except RegressError as error:
            raise self.CollectError(str(error)) from error
        sources = self.config.stash.setdefault(_SOURCES, {})
        for case in cases:
            if (other := sources.setdefault(case.id, case.source)) != case.source:
                raise self.CollectError(f"two cases have the id {case.id!r} (the other is in {other}); rename one")
            for toolchain in toolchains or [None]:
                name = case.id.removeprefix(f"{case.suite}::") + (f"@{toolchain}" if len(toolchains) > 1 else "")
                yield CaseItem.from_parent(self, name=name, case=case, toolchain=toolchain)


class CaseItem(pytest.Item):
    def __init__(self, *, case: Case, toolchain: str | None, **rest: Any) -> None:
        super().__init__(**rest)
        self._case = case
        self._toolchain_name = toolchain

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self._case.id

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return str(excinfo.value) if excinfo.errisinstance(RegressError) else super().repr_failure(excinfo, style)

    def runtest(self) -> None:
        session = session_of(self.config)
        jobs = session.plan([self._case], self._toolchain())
        summary = measure_jobs(session, jobs, StoppingRule(repeat=self.config.option.regress_repeat))
        if summary.stop_reason is StopReason.INTERRUPTED:
            raise KeyboardInterrupt
        self.user_properties += [(PROPERTY, row_line(row)) for row in summary.rows]
        _conclude(summary)

    def _toolchain(self) -> Toolchain:
        if self._toolchain_name is not None:
            return _named(self._toolchain_name)
        key = self._case.arch, type(self._case.body), is_built(self._case)
        if key not in _defaults:
            _defaults[key] = toolchain_by_default([self._case])
        return _defaults[key]


def _conclude(summary: RunSummary) -> None:
    if all(row.verdict is Verdict.SKIP for row in summary.rows):
        pytest.skip(summary.rows[0].examples[0].result.message)
    if summary.exit_code is not ExitCode.OK:
        raise RegressError(click.unstyle(terminal.render(run_report(summary))))
    if known := next((row.xfail for row in summary.rows if row.excused), None):
        pytest.xfail(known)

"""Where a command's report goes, and the session whose progress the user sees."""

import os
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from regress.errors import ExitCode, InputError, suggestion
from regress.plugins.manager import reporters
from regress.reports.document import Report, Text
from regress.reports.formats import builtin_reporters

if TYPE_CHECKING:
    from regress.engine.session import Session
    from regress.engine.settings import Settings


class Output:
    """Checks its formats and files before the run, so that a typo does not come to light after a night's work."""

    def __init__(self, as_json: bool, format_name: str | None, markdown: str | None, junit: str | None) -> None:
        self._reporters = reporters()
        files = {name: path for name, path in (("markdown", markdown), ("junit", junit)) if path}
        printed = {name for name, path in files.items() if path == "-"}
        printed |= {name for name in (format_name, "json" if as_json else None) if name}
        if len(printed) > 1:
            raise InputError(f"only one format can be printed, not {' and '.join(sorted(printed))}")
        self.format_name = printed.pop() if printed else "terminal"
        if self.format_name not in self._reporters:
            raise InputError(
                f"there is no format {self.format_name!r}; {suggestion(self.format_name, self._reporters)}"
            )
        self._files = {name: Path(path) for name, path in files.items() if path != "-"}
        for name, path in self._files.items():
            nearest = next(each for each in (path, *path.absolute().parents) if os.path.exists(each))
            if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
                raise InputError(f"--{name} {path}: it cannot be written; name a file in a writable folder")
        replace_old_reports(self._files, "regress has not finished", ExitCode.INTERRUPTED)  # In case it is killed.

    def deliver(self, report: Report) -> NoReturn:
        """Prints and writes the report, and exits with its code."""
        colour = False if os.environ.get("NO_COLOR") else None
        try:
            click.echo(self._reporters[self.format_name].render(report), color=colour)
        finally:
            self.write_files(report)
        raise click.exceptions.Exit(report.exit_code)

    def write_files(self, report: Report) -> None:
        for name, path in self._files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self._reporters[name].render(report) + "\n", encoding="utf-8")


def replace_old_reports(files: Mapping[str, Path], message: str, code: ExitCode) -> None:
    """Overwrites each existing file, by format, so that an earlier run's report cannot be taken for this one's."""
    report = Report({"error": message}, [Text(message, "bad")], code)
    formats = {reporter.name: reporter for reporter in builtin_reporters()}  # A plugin may be what failed.
    for name, path in files.items():
        with suppress(OSError):
            if path.is_file() and str(path) != "-":
                path.write_text(formats[name].render(report) + "\n" if name in formats else "", encoding="utf-8")


@contextmanager
def session_with_progress(kind: str, settings: "Settings") -> Iterator["Session"]:
    from regress.engine.session import Session
    from regress.reports.progress import ProgressDisplay

    with ProgressDisplay() as display, Session(kind, settings, display) as session:
        yield session

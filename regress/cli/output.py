"""Where a command's report goes, and the session whose progress the user sees."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, NoReturn

import click

from regress.errors import InputError, suggestion
from regress.plugins.manager import reporters
from regress.reports.document import Report

if TYPE_CHECKING:
    from regress.engine.session import Session
    from regress.engine.settings import Settings


class Output:
    """Checks its formats and files at once: a typo must not come to light after an overnight run."""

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
            nearest = next(each for each in (path, *path.absolute().parents) if each.exists())
            if not os.access(nearest, os.W_OK) or (nearest != path and not nearest.is_dir()):
                raise InputError(f"--{name} {path}: it cannot be written; name a file in a writable folder")

    def deliver(self, report: Report) -> NoReturn:
        """Prints and writes the report, and exits with its code."""
        colour = False if os.environ.get("NO_COLOR") else None
        try:
            click.echo(self._reporters[self.format_name].render(report), color=colour)
        except BrokenPipeError:
            # `| head` must cost neither the files nor the exit code.
            os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        self.write_files(report)
        raise click.exceptions.Exit(report.exit_code)

    def write_files(self, report: Report) -> None:
        for name, path in self._files.items():
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(self._reporters[name].render(report) + "\n", encoding="utf-8")


@contextmanager
def watched_session(kind: str, settings: "Settings") -> Iterator["Session"]:
    from regress.engine.session import Session
    from regress.reports.progress import ProgressDisplay

    with ProgressDisplay() as display, Session(kind, settings, display) as session:
        yield session

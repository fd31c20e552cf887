"""Commands for a user to paste. A command that could not work is not offered."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from regress.history.catalog import StoredRun, commit_range
from regress.history.rate_changes import Change
from regress.history.series import Series
from regress.history.toolchains import ToolchainColumn
from regress.model import Command, Launch
from regress.suite.adhoc import BISECT_OPTIONS, case_options, command_options, command_words
from regress.toolchains.labels import label_toolchain

_DEFAULT_DATABASE = ".regress/history.db"


class SuggestedCommands:
    """Each command starts in the folder of the stored run, because its regress.toml names the toolchains."""

    def __init__(self, database: Path) -> None:
        self._database = database.absolute()

    def bisects(self, series: Series, change: Change) -> list[str]:
        """The bisects that could find the cause. There are two if the toolchain and the commit both changed."""
        return list(filter(None, [self._bisect_toolchains(series, change), self._bisect_git(series, change)]))

    def on_attempt(self, verb: str, attempt: int) -> str:
        return shlex.join(["regress", verb, str(attempt), "--db", str(self._database)])

    def rerun(self, series: Series) -> str | None:
        sample = series.newest.latest if series.cells else series.samples[-1]
        job = sample.job
        case, column = series.case, job.column
        if (job.is_step and job.run.kind == "bisect") or not (column.is_none or column.spec):
            return None
        toolchain = [] if column.is_none else ["--toolchain", str(column.spec)]
        # Fewer attempts than last time would make a rare flake look fixed.
        attempts = min(sample.outcomes.total(), sample.by_run[-1].runs)
        given = [*toolchain, "-n", str(attempts)] if attempts > case.repeat and not series.deterministic else toolchain
        given += [f"--test={pattern}" for pattern in case.only_tests]
        if case.source:
            return self._line(job.run, ["run", *_selection(series, job.run), *given])
        if isinstance(case.body, Command) and case.suite == "repeat":
            words = [
                "repeat",
                *command_options(case, case.body),
                *case_options(case),
                *([] if case.body.gpu else ["--no-gpu"]),
                *given,
            ]
            return self._line(job.run, words, command_words(case.body))
        if isinstance(case.body, Command) and case.suite == "pytest":
            words = ["--regress-repeat", str(case.repeat), f"--regress-db={self._database}"]
            words += [f"--regress-toolchain={name}" for name in toolchain[1:]]
            return f"cd {shlex.quote(case.body.cwd)} && {shlex.join([*case.body.line, *words])}"
        return None

    def _bisect_git(self, series: Series, change: Change) -> str | None:
        commits, case, job = commit_range(*change.ends), series.case, change.after.latest.job
        if commits is None or not (job.column.is_none or _can_be_named(job.column)):
            return None
        words = ["bisect", "git", "--good", commits.good, "--bad", commits.bad, *_question(series, change)]
        words += [] if job.column.is_none else ["--toolchain", str(job.column.spec)]
        if case.source:
            folder = Path(case.source).parent
            repo = [] if folder == Path(job.run.cwd) else ["--repo", os.path.relpath(folder, job.run.cwd)]
            return self._line(job.run, [*words, *repo, "--suite", *_selection(series, job.run)])
        if isinstance(case.body, Command) and case.suite == "repeat":
            return self._line(
                job.run,
                [*words, *command_options(case, case.body, BISECT_OPTIONS), *case_options(case)],
                command_words(case.body),
            )
        return None

    def _bisect_toolchains(self, series: Series, change: Change) -> str | None:
        if not (series.case.source and change.span and all(map(_can_be_named, change.span))):
            return None
        run = change.after.latest.job.run
        words = ["bisect", "toolchains", "--suite", *_selection(series, run), *_question(series, change)]
        return self._line(run, words + [str(column.spec) for column in change.span])

    def _line(self, run: StoredRun, words: list[str], command: Sequence[str] = ()) -> str:
        elsewhere = self._database != Path(run.cwd, _DEFAULT_DATABASE)
        words = ["regress", *words, *(["--db", str(self._database)] if elsewhere else [])]
        return in_folder_of(run, shlex.join([*words, "--", *command] if command else words))


def in_folder_of(run: StoredRun, line: str) -> str:
    return f"cd {shlex.quote(run.cwd)} && {line}"


def _can_be_named(column: ToolchainColumn) -> bool:
    """An import's toolchain is only a label."""
    return column.spec is not None and column.toolchain.digest != label_toolchain(column.toolchain.name).digest


def _selection(series: Series, run: StoredRun) -> list[str]:
    source = Path(series.case.source)
    suite = f"./{source.relative_to(run.cwd)}" if source.is_relative_to(run.cwd) else str(source)
    runner = ["--runner", series.key.runner] if isinstance(series.case.body, Launch) else []
    return [suite, "-k", series.key.case, *case_options(series.case), *(runner if series.key.runner != "none" else [])]


def _question(series: Series, change: Change) -> list[str]:
    test = [f"--test={series.key.test}"] if series.key.test else []
    return [*test, "--find", "fix"] if change.direction == "better" else test

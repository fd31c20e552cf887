"""Turns the test of a git bisect, a command or a suite, into cases that use the private checkout."""

import os
import re
from pathlib import Path
from typing import Protocol

from msgspec.structs import replace

from regress.bisect.git.repository import Repository, git_or_none
from regress.errors import NothingSelectedError
from regress.model import Case, Command, Kernel
from regress.suite.adhoc import is_program_file
from regress.suite.loading import load_cases
from regress.suite.source_flags import NO_FLAGS, SourceFlags


def selected_cases(suite: Path, select: str | None, flags: SourceFlags = NO_FLAGS) -> list[Case]:
    if cases := load_cases([suite], select, flags):
        return cases
    raise NothingSelectedError(f"{suite}: no case is selected, so nothing ran" + ("; check -k" if select else ""))


class Target(Protocol):
    inputs: object  # What a resumed run must find unchanged.

    def cases_in(self, checkout: Path) -> list[Case]: ...


class CommandTarget:
    def __init__(self, case: Case) -> None:
        self._case = case
        self.inputs: object = self.cases_in(Path())

    def cases_in(self, checkout: Path) -> list[Case]:
        return [replace(self._case, body=replace(self._case.body, cwd=str(checkout)))]


class SuiteTarget:
    """A suite that the commit has is read from the commit. Any other suite takes only its sources from there."""

    def __init__(
        self, repository: Repository, suite: Path, select: str | None, bad: str, flags: SourceFlags = NO_FLAGS
    ) -> None:
        self._top, self._select, self._flags = repository.folder.resolve(), select, flags
        if not suite.exists() and git_or_none(self._top, "cat-file", "-e", f"{bad}:{suite}") is not None:
            suite = self._top / suite
        # A program's case is made from the user's own file, which is the one that compile_commands.json names.
        self._inner = None if is_program_file(suite) and suite.exists() else self._inside(suite.resolve())
        # The user may be at a commit that lacks the suite, or has broken it.
        tracked = self._inner and git_or_none(self._top, "cat-file", "-e", f"{bad}:{self._inner}") is not None
        self._suite = suite
        self._cases = [] if tracked else selected_cases(suite, select, flags)
        self._folders: dict[str, str] = {}
        self._from_commits: set[Path] = set()
        self.inputs: object = self._cases or [str(self._inner), select]

    def cases_in(self, checkout: Path) -> list[Case]:
        if self._inner and (checkout / self._inner).exists():
            return load_cases([checkout / self._inner], self._select, self._flags)
        cases = self._cases or load_cases([self._suite], self._select, self._flags)
        return [self._case_in(checkout, case) for case in cases]

    def _inside(self, path: Path) -> Path | None:
        return path.relative_to(self._top) if path.is_relative_to(self._top) else None

    def _path_in(self, path: str, checkout: Path) -> str:
        """The path of the commit's own copy of a file. An untracked file of the user's keeps its path."""
        inner = self._inside(Path(path).resolve())
        if inner is None:
            return path
        is_the_commits = inner in self._from_commits or (checkout / inner).exists()
        if not (is_the_commits or git_or_none(self._top, "ls-files", "--", str(inner))):
            return path
        self._from_commits.add(inner)  # Where a later build lacks it, the user's own must not stand in.
        return str(checkout / inner)

    def _case_in(self, checkout: Path, case: Case) -> Case:
        body = case.body
        if isinstance(body, Command):
            # Chosen once: where one commit's build lacks a program, the user's own must not stand in for it.
            folder = self._folders.setdefault(case.id, self._folder_for(body, checkout))
            program = body.program and self._kernel_in(checkout, body.program)
            return replace(case, body=replace(body, cwd=folder, program=program))
        return replace(case, body=replace(body, kernel=self._kernel_in(checkout, body.kernel)))

    def _kernel_in(self, checkout: Path, kernel: Kernel) -> Kernel:
        folder = kernel.folder and self._path_in(kernel.folder, checkout)
        flags = tuple(self._flag(flag, folder, checkout) for flag in kernel.flags)
        return replace(kernel, path=self._path_in(kernel.path, checkout), folder=folder, flags=flags)

    def _flag(self, flag: str, folder: str | None, checkout: Path) -> str:
        """A kernel of the user's may include the headers of the library that is being bisected."""
        option, path = ("-I", flag[2:]) if flag.startswith("-I") else ("", flag)
        place = os.path.join(folder or "", path)
        if not path or not os.path.exists(place) or self._path_in(place, checkout) == place:
            return flag
        return option + self._path_in(place, checkout)

    def _folder_for(self, command: Command, checkout: Path) -> str:
        """The checkout, unless the command names a file that only the suite's folder has."""
        folder = self._path_in(command.cwd, checkout) if self._inside(Path(command.cwd).resolve()) else str(checkout)
        words = re.findall(r"[^\s;&|<>()'\"]+", command.line) if isinstance(command.line, str) else command.line
        own = (word for word in words if os.path.isfile(os.path.join(command.cwd, word)))
        return command.cwd if any(not os.path.exists(os.path.join(folder, word)) for word in own) else folder

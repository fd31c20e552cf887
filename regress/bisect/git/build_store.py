"""Gives the jobs of a revision, from a new build or a kept one. All the lines of one bisect share one store."""

import math
import shutil

import msgspec
from msgspec.structs import replace

from regress.bisect.git.builder import UNTESTABLE_STATUS, Builder
from regress.bisect.git.repository import inherited_git_variables
from regress.bisect.git.revisions import Revision
from regress.bisect.git.targets import Target
from regress.bisect.history import Untestable, UntestableError
from regress.engine.session import Session
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Case, Command, Job, Toolchain
from regress.rates.measuring import is_built, toolchain_by_default
from regress.runners.command.runner import SKIP_STATUS

DEFAULT_DISK = 200 << 30  # About a dozen release builds of LLVM. At most half of the free space is used.


class BuildRecord(msgspec.Struct):
    """What a resumed bisect needs to know of its builds, by `Revision.key`."""

    failed_builds: dict[str, Untestable] = {}
    opened: set[str] = set()
    dropped: set[str] = set()  # Opened, and then deleted to save disk. A bisect builds nothing twice.
    rebuilt: bool = False
    makes_a_compiler: bool | None = None  # Unknown until the first build.


class BuildStore:
    """Builds revisions on demand, plans their jobs, and deletes builds to stay within --disk."""

    def __init__(self, session: Session, builder: Builder, target: Target) -> None:
        self.workspace, self.record = builder.workspace, session.load_state(BuildRecord)
        self.needed: set[str] = set()  # The culprit and its parent, whose builds the lines inside it share.
        self._session, self._builder, self._target, options = session, builder, target, builder.options
        self._has_build_step = options.command is not None
        self._distances: dict[str, float] = {}  # From each build to the suspects.
        self._default_toolchain: Toolchain | None = None
        # Kept builds count as free space, or else each resume would halve the limit.
        room = shutil.disk_usage(self.workspace.folder).free + self.workspace.size()
        self._disk = options.disk or min(DEFAULT_DISK, room // 2)
        if options.rebuild and not self.record.rebuilt:
            self._drop_all()
            self.record.rebuilt = True
            session.save_state(self.record)
        if kept := len(self.workspace.built()):
            session.listener.announce(f"Builds kept from before: {kept} (--rebuild drops them)")

    def tried(self) -> set[str]:
        """The revisions that cost no build."""
        return self.workspace.built() | self.record.failed_builds.keys() | self.record.dropped

    def jobs_of(self, revision: Revision, nearest: str | None, case: str | None, side: str) -> list[Job]:
        self._build(revision, nearest)
        self._distances[revision.key] = 0
        self.record.opened.add(revision.key)
        self._session.save_state(self.record)
        env = self._builder.environment(revision) | {SKIP_STATUS: str(UNTESTABLE_STATUS)}
        cases, unset = self._target.cases_in(self.workspace.checkout), inherited_git_variables()
        self._has_build_step |= any(isinstance(each.body, Command) and each.body.build for each in cases)
        chosen = [replace(each, env=each.env | env, unset_env=unset) for each in cases if case in (None, each.id)]
        return self._session.plan(chosen, self._toolchain_for(revision, cases), side)

    def _build(self, revision: Revision, nearest: str | None) -> None:
        if failure := self.record.failed_builds.get(revision.key):
            raise UntestableError(failure.reason, failure.log)
        if revision.key in self.record.dropped:
            raise UntestableError("its build was dropped to stay within --disk")
        if revision.key in self.workspace.built():
            self.workspace.activate(revision.key)
            return
        try:
            self._builder.build(revision, nearest)
        except UntestableError as error:
            self.record.failed_builds[revision.key] = error.details
            self._session.save_state(self.record)
            raise

    def _toolchain_for(self, revision: Revision, cases: list[Case]) -> Toolchain:
        """The first build decides whether builds make a compiler, so that all commits are treated alike."""
        makes_one, given = self.record.makes_a_compiler, self._builder.toolchain
        try:
            built = self._builder.compiler_of(revision) if makes_one is not False else None
        except InputError:
            if makes_one or self._builder.options.compiler or any(map(is_built, cases)):
                raise
            built = None  # The file is only named like a compiler, and the test needs none.
        if makes_one is None:
            self.record.makes_a_compiler = built is not None
            self._session.save_state(self.record)
        elif makes_one and built is None:
            raise UntestableError("the build made no compiler")
        if built or given != NO_TOOLCHAIN:
            return built or given
        self._default_toolchain = self._default_toolchain or toolchain_by_default(cases)
        return self._default_toolchain

    def free_disk(self, distances: dict[str, float]) -> None:
        before, self._distances = self.workspace.built(), distances
        self.workspace.trim(self._disk, lambda key: 0 if key in self.needed else -distances.get(key, math.inf))
        self.record.dropped |= (before - self.workspace.built()) & self.record.opened
        self._session.save_state(self.record)

    def notes(self) -> list[str]:
        notes = []
        if self._default_toolchain and self._default_toolchain.compiler:
            hint = " If --build makes a compiler, name it with --compiler." if self._builder.options.command else ""
            notes.append(f"Every commit was compiled with {self._default_toolchain.name}.{hint}")
        if self.record.dropped:
            notes.append(f"{len(self.record.dropped)} builds were dropped to stay within --disk, and not run again.")
        return notes

    def clean_up(self, *, finished: bool) -> None:
        if finished and not self._has_build_step:  # A bare checkout is quickly made again.
            self._drop_all()
        self.free_disk(self._distances)

    def _drop_all(self) -> None:
        for key in self.workspace.built():
            self.workspace.drop(key)

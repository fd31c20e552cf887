"""Builds a revision in its private checkout, and finds the compiler that the build made."""

import math
import os
import re
import subprocess
import time
from pathlib import Path

from msgspec.structs import replace

from regress.bisect.git.checkout import check_out
from regress.bisect.git.repository import Repository, inherited_git_variables
from regress.bisect.git.revisions import Revision
from regress.bisect.git.workspace import Workspace
from regress.bisect.history import StoppedError, UntestableError
from regress.cache import cache_folder
from regress.engine.guarded import log_tail, run_guarded
from regress.engine.project_builds import BUILDS_FOLDER
from regress.errors import InputError, raise_for_machine_fault
from regress.model import Record, Toolchain, digest_of
from regress.outputs.invocation import simple_commands
from regress.toolchains.config import ToolchainEntry
from regress.toolchains.digests import file_digest
from regress.toolchains.install import compiler_under, read_install
from regress.toolchains.resolve import identify

UNTESTABLE_STATUS = 125  # As in `git bisect run`.
# These caches look a compiled kernel up by its source, so a shared one would give one commit's code to another.
KERNEL_CACHES = (
    "TRITON_CACHE_DIR",
    "TORCHINDUCTOR_CACHE_DIR",
    "TORCH_EXTENSIONS_DIR",
    "AMD_COMGR_CACHE_DIR",
    "MIOPEN_CUSTOM_CACHE_DIR",
)
_INTERPRETER = re.compile(r"(.*/)?(sh|bash|zsh|python[\d.]*|\.)")
_INSTALL_ROOTS = (".", "install", "build/install", "build/dist/rocm", "build", "*", "*/*")


class BuildOptions(Record):
    command: str | None = None
    compiler: str | None = None  # From the top of the checkout.
    incremental: bool = False
    timeout: float | None = None
    submodules: bool = True
    rebuild: bool = False
    disk: int | None = None  # In bytes.


class Builder:
    def __init__(self, repository: Repository, options: BuildOptions, toolchain: Toolchain, deadline: float) -> None:
        """`toolchain` is the user's. The build gets its variables, and a built compiler takes over its settings."""
        self.options, self.toolchain, self._repository, self._deadline = options, toolchain, repository, deadline
        place = os.fsencode(repository.objects)
        self.digest = digest_of(
            [place, options.command, options.submodules, _scripts_of(options.command), toolchain.digest]
        )
        self.workspace = Workspace(cache_folder("bisect", self.digest[:16]))

    def environment(self, revision: Revision) -> dict[str, str]:
        caches = self.workspace.caches_of(revision.key)
        return {name: str(caches / name.lower()) for name in KERNEL_CACHES} | {
            "REGRESS_COMMIT": revision.moving_commit,
            "REGRESS_CHECKOUT": str(self.workspace.checkout),
            BUILDS_FOLDER: str(caches),
        }

    def build(self, revision: Revision, nearest: str | None) -> None:
        """`nearest` is the built checkout that an incremental build starts from."""
        self.workspace.start(nearest if self.options.incremental else None)
        check_out(self._repository, revision, self.workspace.checkout, submodules=self.options.submodules)
        if self.options.command is not None:
            self._run(self.options.command, revision)
        self.workspace.finish(revision.key)

    def _run(self, command: str, revision: Revision) -> None:
        log, checkout, toolchain = self.workspace.log_of(revision.key), self.workspace.checkout, self.toolchain
        ours = {"REGRESS_CC": toolchain.compiler, "REGRESS_TOOLCHAIN_ROOT": toolchain.root, "PWD": str(checkout)}
        env = {name: value for name, value in ours.items() if value} | toolchain.env | self.environment(revision)
        seconds = min(self.options.timeout or math.inf, self._deadline - time.monotonic())
        timeout, unset = None if math.isinf(seconds) else seconds, inherited_git_variables()
        try:
            status = run_guarded(command, cwd=checkout, env=env, log=log, timeout=timeout, unset=unset)
        except subprocess.TimeoutExpired as error:
            if seconds != self.options.timeout:
                raise StoppedError("budget") from error
            raise UntestableError(f"the build took more than {seconds:g} s", log_tail(log)) from error
        if status:
            what = f"the build of {revision.moving_commit[:12]}"
            raise_for_machine_fault(what, status, log.read_text(errors="replace"), checkout)
            raise UntestableError(f"the build ended with status {status}", log_tail(log))

    def compiler_of(self, revision: Revision) -> Toolchain | None:
        """The compiler in the active checkout, if there is one."""
        checkout = self.workspace.checkout
        if self.options.compiler is None:
            roots = (root for pattern in _INSTALL_ROOTS for root in _folders(checkout, pattern))
            path = next(filter(compiler_under, roots), None)
        elif not (path := checkout / self.options.compiler).exists():
            raise InputError(f"--compiler {self.options.compiler}: the build left nothing there")
        if path is None:
            return None
        given = self.toolchain
        built = identify(revision.moving_commit[:12], read_install(path, given.env), ToolchainEntry())
        return replace(
            built,
            # A wrapper script can stay the same while the compiler behind it changes.
            digest=digest_of([built.digest, self.digest, revision.key]),
            commit=built.commit or revision.moving_commit,
            flags=given.flags,
            env=given.env,
            launcher=given.launcher,
            launcher_digest=given.launcher_digest,
            runner_settings=given.runner_settings,
            rocm=given.rocm,
        )


def _folders(checkout: Path, pattern: str) -> list[Path]:
    return [checkout] if pattern == "." else sorted(filter(Path.is_dir, checkout.glob(pattern)))


def _scripts_of(command: str | None) -> list[str]:
    """The digests of the build's scripts outside the repository. Editing one makes earlier builds stale."""
    commands = filter(None, simple_commands(command or ""))
    programs = (word for first, *rest in commands for word in (rest[:1] if _INTERPRETER.fullmatch(first) else [first]))
    paths = (os.path.expanduser(os.path.expandvars(program)) for program in programs)
    return [file_digest(Path(path)) for path in paths if os.path.isabs(path) and os.path.isfile(path)]

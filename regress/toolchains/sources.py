"""Where installed compilers are looked for."""

import os
import re
import shutil
import subprocess
from abc import ABC, abstractmethod
from importlib.util import find_spec
from pathlib import Path


class ToolchainSource(ABC):
    """Public: a plugin subclasses it to offer a site's own compilers."""

    name: str

    @abstractmethod
    def installed(self) -> list[Path]:
        """Compilers or install roots that are on this machine now. It must not download."""

    def download(self, spec: str) -> Path | None:
        """Fetches what a `name@version` spelling asks for, or returns None if it is not this source's."""
        return None


class OnPath(ToolchainSource):
    """`clang`, `amdclang++` and Debian's versioned names."""

    name = "path"

    def installed(self) -> list[Path]:
        folders = [Path(folder) for folder in os.get_exec_path() if folder]
        found = [file for folder in folders for file in sorted(folder.glob("*clang*"))]
        return [file for file in found if re.fullmatch(r"clang(-\d+)?|amdclang\+\+", file.name)]


class RocmRoots(ToolchainSource):
    """Classic ROCm packages, TheRock's packages, and its wheels."""

    name = "rocm"

    def installed(self) -> list[Path]:
        named = [Path(os.environ[name]) for name in ("ROCM_PATH", "ROCM_HOME") if os.environ.get(name)]
        opt = Path("/opt")
        return [*named, *sorted(opt.glob("rocm*")), *sorted(opt.glob("rocm/core-*")), *self._wheel_root()]

    @staticmethod
    def _wheel_root() -> list[Path]:
        """`rocm-sdk path` needs the devel wheel. The core wheel has a compiler even without it."""
        core = find_spec("_rocm_sdk_core")
        core_roots = [Path(folder) for folder in core.submodule_search_locations or ()] if core else []
        if shutil.which("rocm-sdk") is None:
            return core_roots
        answer = subprocess.run(["rocm-sdk", "path", "--root"], capture_output=True, text=True)
        return [Path(answer.stdout.strip())] if answer.returncode == 0 else core_roots

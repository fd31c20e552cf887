"""Reads what an installed compiler is: its version, its root and the tools beside it."""

import os
import re
import subprocess
from pathlib import Path

from regress.errors import InputError
from regress.model import Record

BORROWED_FOLDER = "borrowed"  # Where a download keeps tools from another release.
_COMPILER_FOLDERS = ("lib/llvm/bin", "llvm/bin", "bin", "build/bin", ".")
_VERSION_SECONDS = 60  # A debug build on a network disk is slow to load.


class Install(Record):
    compiler: Path
    root: Path
    tool_folder: Path  # Where the real binary is, even when `compiler` is a wrapper.
    version: str
    version_line: str
    config_files: tuple[Path, ...] = ()  # The .cfg files from which clang reads extra flags.

    @property
    def is_release(self) -> bool:
        """Many different compilers call themselves 23.0.0git, so `llvm@23` matches only a real release."""
        return re.fullmatch(r"[\d.]+", self.version) is not None and "AMD" not in self.version_line

    def tool(self, name: str) -> Path | None:
        return tool_in(self.tool_folder.parent, name) or _executable(self.tool_folder / name)


def version_key(version: str) -> tuple[int, ...]:
    return tuple(int(number) for number in re.findall(r"\d+", version))


def tool_in(prefix: Path, name: str) -> Path | None:
    return _executable(prefix / "bin" / name) or _executable(prefix / "libexec" / "llvm" / name)


def _executable(path: Path) -> Path | None:
    return path if path.is_file() and os.access(path, os.X_OK) else None


def compiler_under(root: Path) -> Path | None:
    """The clang in a ROCm root, an LLVM install or an LLVM build folder."""
    for folder in _COMPILER_FOLDERS:
        for file in [root / folder / "clang", *sorted((root / folder).glob("clang-[0-9]*"), reverse=True)]:
            if _executable(file):
                return file
    return None


def read_install(path: Path, env: dict[str, str] | None = None) -> Install:
    path = Path(os.path.abspath(path))  # Links are not resolved, because clang's behaviour depends on its name.
    compiler = compiler_under(path) if path.is_dir() else path
    if compiler is None:
        raise InputError(f"{path} holds no clang (looked in {', '.join(_COMPILER_FOLDERS)}); name the compiler")
    output = _version_output(compiler, env or {})
    line = re.search(r"^.*clang version (\d[\w.]*).*$", output, re.MULTILINE)
    if line is None:
        raise InputError(f"{compiler} is not a clang: its --version printed {output.strip()[:200]!r}")
    installed_in = re.search(r"^InstalledDir: (.+)$", output, re.MULTILINE)
    tool_folder = Path(installed_in[1]) if installed_in else compiler.resolve().parent
    root = path if path.is_dir() and compiler.parent != path else _root_of(tool_folder)
    named = map(Path, re.findall(r"^Configuration file: (.+)$", output, re.MULTILINE))
    config_files = tuple(file for file in {*named, *tool_folder.glob("*.cfg")} if file.is_file())
    return Install(compiler, root, tool_folder, line[1], line[0].strip(), tuple(sorted(config_files)))


def _root_of(tool_folder: Path) -> Path:
    prefix = tool_folder.parent
    if prefix.parts[-2:] == ("lib", "llvm"):
        return prefix.parent.parent
    return prefix.parent if prefix.name == "llvm" and (prefix.parent / "include/hip").is_dir() else prefix


def _version_output(compiler: Path, env: dict[str, str]) -> str:
    try:
        return subprocess.run(
            [compiler, "--version"],
            env={**os.environ, **env},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            errors="replace",
            timeout=_VERSION_SECONDS,
        ).stdout
    except OSError as error:
        raise InputError(f"the compiler {compiler} cannot be run: {error.strerror}") from error
    except subprocess.TimeoutExpired as error:
        raise InputError(f"{compiler} --version gave no answer in {_VERSION_SECONDS} s") from error


def knows_target(compiler: Path, arch: str) -> bool:
    probe = ["--target=amdgcn-amd-amdhsa", f"-mcpu={arch}", "-nogpulib", "-fsyntax-only", "-xc", os.devnull]
    return subprocess.run([str(compiler), *probe], capture_output=True).returncode == 0

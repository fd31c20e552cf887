"""The flags of a source that the user names directly: from the command line, and from compile_commands.json."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from itertools import dropwhile
from pathlib import Path

import msgspec

from regress.errors import InputError
from regress.model import Record

DATABASE_NAME = "compile_commands.json"
LINKER_INPUT = re.compile(r"[^-].*\.(a|o|so[.\d]*)")

_PATH_OPTIONS = ("-I", "-L", "-isystem", "-iquote", "-idirafter", "-include", "-imacros", "@")
# regress chooses the language, the target, the ROCm root and the outputs itself.
_DROPPED_WITH_VALUE = ("-o", "-x", "-MF", "-MT", "-MQ", "-MJ")
_DROPPED = re.compile(
    r"-c|-M?MD|-MP|-x\w+|-fgpu-rdc|--hip-link|--offload-(compress|new-driver)|--"
    r"|--(offload-arch|cuda-gpu-arch|amdgpu-target|rocm-path|hip-path|driver-mode)=.*"
)


class SourceFlags(Record):
    flags: tuple[str, ...] = ()  # Their paths are relative to the working folder.
    compile_commands: str | None = None

    def for_source(self, source: str) -> tuple[str, ...]:
        recorded = recorded_flags(Path(self.compile_commands), source) if self.compile_commands else ()
        return *recorded, *_with_absolute_paths(self.flags, Path.cwd())


NO_FLAGS = SourceFlags()


class _Entry(Record):
    directory: str
    file: str
    command: str = ""
    arguments: list[str] = []


def recorded_flags(database: Path, source: str) -> tuple[str, ...]:
    """The flags with which a project compiles the source. `database` is compile_commands.json, or its folder."""
    path = database / DATABASE_NAME if database.is_dir() else database
    try:
        entries = msgspec.json.decode(path.read_bytes(), type=list[_Entry])
        found = {_flags_of(entry, path.parent) for entry in entries if _is_for(entry, path.parent, source)}
    except OSError as error:
        advice = "CMake writes one with -DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
        raise InputError(f"{path}: cannot be read: {error.strerror}; {advice}") from error
    except (msgspec.DecodeError, ValueError) as error:
        raise InputError(f"{path}: is not a compilation database: {error}") from error
    if not found:
        raise InputError(f"{path} has no entry for {source}; configure the project with a target that builds it")
    if len(found) > 1:
        raise InputError(f"{path} compiles {source} in {len(found)} different ways; give the flags of one of them")
    return found.pop()


def _is_for(entry: _Entry, folder: Path, source: str) -> bool:
    has_same_name = os.path.basename(entry.file) == os.path.basename(source)
    return has_same_name and (folder / entry.directory / entry.file).resolve() == Path(source).resolve()


def _flags_of(entry: _Entry, folder: Path) -> tuple[str, ...]:
    directory = (folder / entry.directory).absolute()
    source = os.path.normpath(directory / entry.file)
    # A launcher such as ccache may come before the compiler.
    words = list(dropwhile(lambda word: not word.startswith(("-", "@")), entry.arguments or shlex.split(entry.command)))
    kept = [
        word
        for previous, word in zip(["", *words], words, strict=False)
        if not (previous in _DROPPED_WITH_VALUE or word in _DROPPED_WITH_VALUE or _DROPPED.fullmatch(word))
        and os.path.normpath(directory / word) != source
    ]
    return tuple(_with_absolute_paths(kept, directory))


def _with_absolute_paths(flags: Sequence[str], folder: Path) -> Iterator[str]:
    """A path that is not there stays as it is, because `-include` also looks along the search path."""
    for previous, flag in zip(["", *flags], flags, strict=False):
        is_path = previous in _PATH_OPTIONS or LINKER_INPUT.fullmatch(flag)
        option = "" if is_path else next(filter(flag.startswith, _PATH_OPTIONS), None)
        path = "" if option is None else flag.removeprefix(option)
        yield f"{option}{os.path.normpath(folder / path)}" if path and os.path.exists(folder / path) else flag

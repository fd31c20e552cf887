"""Calls a suite's Python functions: references and `init`s."""

import contextlib
import inspect
import sys
import traceback
import types
from collections.abc import Iterator, Mapping
from functools import lru_cache
from pathlib import Path
from typing import Any

from regress.errors import InputError, suggestion
from regress.model import digest_of


def call(target: str, inputs: Mapping[str, Any], extras: Mapping[str, Any]) -> Any:
    """Calls `file.py:function` with the `inputs` and `extras` that it has parameters for. `**kwargs` gets `inputs`."""
    file, _, name = target.rpartition(":")
    with _running_user_code(file):
        module = _module(file, Path(file).read_bytes(), _sibling_stamps(Path(file).parent))
    function = getattr(module, name, None)
    if not callable(function):
        known = [key for key, value in vars(module).items() if inspect.isfunction(value)]
        raise InputError(f"{file} has no function {name!r}; {suggestion(name, known)}")
    available = {**extras, **inputs}
    arguments: dict[str, Any] = {}
    with _running_user_code(file):
        parameters = inspect.signature(function).parameters
    for parameter in parameters.values():
        if parameter.kind is parameter.VAR_KEYWORD:
            arguments |= inputs
        elif parameter.name in available:
            arguments[parameter.name] = available[parameter.name]
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise InputError(
                f"{target} asks for {parameter.name!r}, which the case lacks; {suggestion(parameter.name, available)}"
            )
    with _running_user_code(file):
        return function(**arguments)


def _sibling_stamps(folder: Path) -> frozenset[tuple[str, int, int]]:
    stamps = ((str(path), path.lstat()) for path in folder.glob("*.py"))
    return frozenset((path, status.st_ino, status.st_ctime_ns) for path, status in stamps)


@lru_cache(maxsize=256)
def _module(file: str, source: bytes, sibling_stamps: frozenset[tuple[str, int, int]]) -> types.ModuleType:
    """Reloads the module when it or a file beside it changes, because a bisect puts new code at the same paths."""
    module = types.ModuleType(f"regress_suite_{digest_of(source)[:16]}")
    module.__file__ = file
    sys.modules[module.__name__] = module  # Dataclasses look their module up.
    exec(compile(source, file, "exec"), vars(module))
    return module


@contextlib.contextmanager
def _running_user_code(file: str) -> Iterator[None]:
    """Lets the code import files beside it, sends its prints to stderr, and reports its errors with their line."""
    folder = str(Path(file).parent)
    sys.path.append(folder)
    loaded, wrote_bytecode, sys.dont_write_bytecode = set(sys.modules), sys.dont_write_bytecode, True
    try:
        with contextlib.redirect_stdout(sys.stderr):
            yield
    except MemoryError:
        raise  # The machine's fault, which planning reports as such.
    except (Exception, SystemExit) as error:
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == file]
        place = f"{file}, line {lines[-1]}" if lines else file
        raise InputError(f"{place}: {type(error).__name__}: {error}") from error
    finally:
        sys.path.remove(folder)
        sys.path_importer_cache.pop(folder, None)
        sys.dont_write_bytecode = wrote_bytecode
        # Another suite, or another commit, may have its own helper of the same name.
        for name in sys.modules.keys() - loaded:
            if getattr(sys.modules[name], "__file__", None) == str(Path(folder, f"{name}.py")):
                del sys.modules[name]

"""Loads suite files, and expands their params into cases."""

import itertools
import math
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path
from typing import Any

import msgspec

from regress.errors import InputError, suggestion
from regress.inputs import check_environment, conform, read_toml, storable
from regress.model import Case, Param
from regress.suite.adhoc import is_program_file, program_case
from regress.suite.bodies import SuiteFiles, body_of
from regress.suite.quarantine import entries_in_suite
from regress.suite.schema import (
    COMMAND_KEYS,
    KERNEL_KEYS,
    LAUNCH_KEYS,
    PROGRAM_KEYS,
    CaseTable,
    KernelTable,
    ProgramTable,
    SuiteTable,
)
from regress.suite.selection import selected
from regress.suite.source_flags import NO_FLAGS, SourceFlags
from regress.suite.templates import Filler, filler, spelled

MAX_CASES = 100_000  # Fifty times the largest real matrix; more is a mistake in the params.
MAX_CASES_BYTES = 512 << 20  # For the definitions of all the cases, once their params are filled in.
_NOT_SUITES = ("regress.toml", "pyproject.toml")
_ParamValues = dict[str, tuple[Param, ...]]


def load_cases(paths: Iterable[str | Path], select: str | None = None, flags: SourceFlags = NO_FLAGS) -> list[Case]:
    """Loads suite files, folders and HIP programs. Checks all their cases, and returns those that `-k` selects."""
    paths = list(paths)
    sources = {os.path.realpath(path): Path(path) for path in paths if is_program_file(path)}
    if flags != NO_FLAGS and not sources:
        raise InputError("--flags and --compile-commands are for a FILE.hip; a suite has keys of those names")
    programs = [program_case(source, flags) for source in sources.values()]
    others = _suite_cases([path for path in paths if not is_program_file(path)], bool(programs))
    cases = _by_id(itertools.chain(programs, others))
    chosen = selected(select, cases)
    return [case for case in cases.values() if case.id in chosen]


def _suite_cases(paths: list[str | Path], has_programs: bool) -> Iterator[Case]:
    suites = [_SuiteFile(path) for path in suite_files(paths)]
    empty = [path for path in paths if not suite_files([path])] + [each.path for each in suites if not each.size]
    if empty and (has_programs or any(suite.size for suite in suites)):  # Their passes would hide the empty one.
        raise InputError(f"{empty[0]}: it holds no cases; add a [[cases]] table, or leave it out")
    total = 0
    for suite in suites:
        total += suite.size
        if total > MAX_CASES:
            raise InputError(
                f"{suite.path}: the params multiply out to {total:,} cases, and the limit is {MAX_CASES:,}; "
                "list fewer values"
            )
    return itertools.chain.from_iterable(suite.cases() for suite in suites)


def _by_id(loaded: Iterable[Case]) -> dict[str, Case]:
    cases: dict[str, Case] = {}
    total_bytes = 0
    for case in loaded:
        total_bytes += len(msgspec.msgpack.encode(case))
        if total_bytes > MAX_CASES_BYTES:
            raise InputError(f"{case.source}: the cases take more than the limit of {MAX_CASES_BYTES >> 20} MiB")
        if (duplicate := cases.setdefault(case.id, case)) is not case:
            where = "" if duplicate.source == case.source else f" (the other is in {duplicate.source})"
            raise InputError(
                f"{case.source}: two cases have the id {case.id!r}{where}; rename one, or drop the repeated value"
            )
    return cases


def suite_files(paths: Iterable[str | Path]) -> list[Path]:
    files: list[Path] = []
    for path in map(Path, paths):
        if os.path.isdir(path):
            files += sorted(file for file in path.rglob("*.toml") if is_suite_file(file.relative_to(path)))
        elif os.path.exists(path):
            files.append(path)
        else:
            near = [str(file) for file in path.parent.glob("*.toml")] if os.path.isdir(path.parent) else []
            fix = suggestion(str(path), near) if near else "`regress init` writes an example"
            raise InputError(f"{path}: there is no such suite; {fix}")
    return list({file.resolve(): file for file in files}.values())


def is_suite_file(path: Path) -> bool:
    hidden = any(part.startswith(".") for part in path.parts)
    return path.suffix == ".toml" and path.name not in _NOT_SUITES and not hidden


def case_id(suite: str, name: str, params: dict[str, Param]) -> str:
    values = ",".join(f"{key}={spelled(params[key])}" for key in sorted(params))
    return f"{suite}::{name}[{values}]" if params else f"{suite}::{name}"


class _SuiteFile:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.source = str(path.absolute())
        self.top = conform(read_toml(path), SuiteTable, str(path))
        self.files = SuiteFiles(path.absolute().parent)
        self._kernels: dict[str, Filler] = {}
        for name, table in self.top.kernels.items():
            conform(table, KernelTable, f"{path}: kernel {name!r}")
        self.param_values = [self._param_values(table, number) for number, table in enumerate(self.top.cases, 1)]
        self.size = sum(math.prod(map(len, param_values.values())) for param_values in self.param_values)

    def _place(self, table: dict[str, Any], number: int) -> str:
        return f"{self.path}: case {table.get('name', number)!r}"

    def _param_values(self, table: dict[str, Any], number: int) -> _ParamValues:
        place = f"{self._place(table, number)}, params"
        param_values = {}
        for name, values in conform(table.get("params", {}), dict[str, Any], place).items():
            values = values if isinstance(values, list) else [values]
            if not values or not all(isinstance(value, Param) for value in values):
                raise InputError(f"{place}.{name}: give one or more strings, numbers or booleans")
            param_values[name] = tuple(values)
        return param_values

    def cases(self) -> Iterator[Case]:
        for number, (table, param_values) in enumerate(zip(self.top.cases, self.param_values, strict=True), 1):
            place = self._place(table, number)
            try:
                fill_case = _table_filler({key: value for key, value in table.items() if key != "params"})
                for values in itertools.product(*param_values.values()):
                    params = dict(zip(param_values, values, strict=True))
                    yield storable(self._case(fill_case(params), params, param_values))
            except InputError as error:
                raise InputError(f"{place}: {error}") from error

    @cached_property
    def _fill_defaults(self) -> Filler:
        build = list(self.top.build) if isinstance(self.top.build, tuple) else self.top.build
        return _table_filler({"build": build, "env": self.top.env})

    def _kernel(self, name: str, params: dict[str, Param]) -> KernelTable:
        if name not in self.top.kernels:
            raise InputError(f"there is no kernel {name!r}; {suggestion(name, self.top.kernels)}")
        if name not in self._kernels:
            self._kernels[name] = _table_filler(self.top.kernels[name])
        return conform(self._kernels[name](params), KernelTable, f"kernel {name!r}")

    def _case(self, filled: dict[str, Any], params: dict[str, Param], param_values: _ParamValues) -> Case:
        if "program" not in filled and (misplaced := sorted(PROGRAM_KEYS & filled.keys())):
            raise InputError(f"`{misplaced[0]}` goes with `program`, or in a kernel's own table")
        table = conform(filled, ProgramTable if "program" in filled else CaseTable)
        _check_kind(filled)
        kernel = None if table.kernel is None else self._kernel(table.kernel, params)
        self.files.read.clear()
        defaults = conform(self._fill_defaults(params), SuiteTable)
        body = body_of(table, kernel, self.files, table.build or defaults.build, table.needs or self.top.needs)
        settings = {key: getattr(table, key) or getattr(self.top, key) for key in ("arch", "repeat", "timeout")}
        return Case(
            id=case_id(self.path.stem, table.name, params),
            body=body,
            suite=self.path.stem,
            name=table.name,
            params=params,
            source=self.source,
            env=_environment(defaults.env | table.env),
            xfail=entries_in_suite(table, params, param_values),
            deterministic=table.deterministic or table.check is not None,
            races=bool(self.top.races if table.races is None else table.races),
            simulate=table.check is None and bool(self.top.simulate if table.simulate is None else table.simulate),
            file_digests=dict(self.files.read),
            **{key: value for key, value in settings.items() if value is not None},
        )


def _table_filler(table: dict[str, Any]) -> Filler:
    return filler(table) or (lambda _: table)


def _check_kind(table: dict[str, Any]) -> None:
    if "program" in table:
        kind, other_keys = "program", (KERNEL_KEYS - {"args"}) | {"command", "build"}
    elif "command" in table:
        kind, other_keys = "command", KERNEL_KEYS
    elif "kernel" not in table:
        raise InputError("it has neither a `kernel` nor a `command`; give one, or a `program`")
    elif "check" in table:
        kind, other_keys = "check", COMMAND_KEYS | (LAUNCH_KEYS - {"block"}) | {"races", "simulate"}
    else:
        kind, other_keys = "kernel", COMMAND_KEYS
    if misplaced := sorted(other_keys & table.keys()):
        raise InputError(f"`{misplaced[0]}` has no meaning beside `{kind}`; remove it, or make it a case of its own")


def _environment(variables: dict[str, Param]) -> dict[str, str]:
    env = {name: spelled(value) for name, value in variables.items()}
    check_environment(env)
    return env

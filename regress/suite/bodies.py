"""Turns a case's table into what the case executes: a launch, a static check or a command."""

import glob
import hashlib
import math
import os
from pathlib import Path
from typing import TypeVar

from msgspec.structs import replace

from regress.errors import InputError, suggestion
from regress.flaky.intervals import parse_rate
from regress.inputs import read_text
from regress.model import Argument, Command, Kernel, Launch, Limit, Metric, Needs, StaticCheck
from regress.patterns import UserPattern
from regress.suite.dtypes import ITEM_BYTES
from regress.suite.schema import Axes, CaseTable, CheckTable, KernelTable, Line, MetricTable, ProgramTable
from regress.suite.source_flags import recorded_flags
from regress.suite.templates import is_filecheck_text, spelled

MAX_BUFFER_BYTES = 2 << 30  # For one case. Each worker holds a copy, and the expected outputs beside it.
MAX_BLOCK = 1024
MAX_CLUSTER = 16  # The hardware's masks have a bit for each workgroup of a cluster.
MAX_AXES = 32  # NumPy's own limit, before its version 2.
HIP_SUFFIXES = (".hip", ".cpp", ".cc", ".cu")
SOURCE_SUFFIXES = (*HIP_SUFFIXES, ".ll", ".bc", ".s")
BUILT_IN_INITS = ("zeros", "ones", "random", "arange")

Item = TypeVar("Item")


class SuiteFiles:
    """Finds the files that a suite names, each once however many cases name it."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.read: dict[str, str] = {}  # The digests of the data and references that the current case reads.
        self._found: dict[str, str] = {}
        self._digests: dict[str, str] = {}

    def locate(self, name: str, key: str) -> str:
        if name not in self._found:
            if "\0" in name:
                raise InputError(f"{key}: the file's name holds a NUL character; remove it")
            path = self.folder / os.path.expanduser(name)
            if not os.path.isfile(path):
                near = (
                    [file.name for file in path.parent.glob(f"*{glob.escape(path.suffix)}")]
                    if os.path.isdir(path.parent)
                    else []
                )
                advice = suggestion(path.name, near) if near else "paths are relative to the suite file"
                raise InputError(f"{key}: there is no file {os.path.normpath(path)}; {advice}")
            self._found[name] = os.path.join(os.path.realpath(path.parent), path.name)
        return self._found[name]

    def data(self, name: str, key: str) -> str:
        path = self.locate(name, key)
        if path not in self._digests:
            with open(path, "rb") as file:
                self._digests[path] = hashlib.file_digest(file, "sha256").hexdigest()
        self.read[path] = self._digests[path]
        return path

    def function(self, name: str, key: str) -> str:
        file, _, function = name.rpartition(":")
        if not file or not function.isidentifier():
            also = f"; or one of {', '.join(BUILT_IN_INITS)}" if key.endswith("init") else ""
            raise InputError(f"{key}: {name!r} names no function; write it as 'file.py:function'{also}")
        return f"{self.data(file, key)}:{function}"


def listed(value: Item | tuple[Item, ...]) -> tuple[Item, ...]:
    return value if isinstance(value, tuple) else (value,)


def checked_patterns(patterns: str | tuple[str, ...], key: str) -> tuple[str, ...]:
    for pattern in listed(patterns):
        _compiled(pattern, key)
    return listed(patterns)


def _compiled(pattern: str, key: str) -> UserPattern:
    try:
        return UserPattern(pattern)
    except InputError as error:
        raise InputError(f"{key}: {error}; put a backslash before a literal bracket, star or plus") from error


def body_of(
    table: CaseTable, kernel: KernelTable | None, files: SuiteFiles, build: Line | None, needs: Needs | None
) -> Launch | StaticCheck | Command:
    if isinstance(table, ProgramTable):
        return _program(table, files, needs)
    if kernel is None:
        return command_of(table, files.folder, build, needs)
    if table.check is not None:
        return _static_check(table.check, table, _kernel(kernel, table, files), files)
    return _launch(table, _kernel(kernel, table, files), files)


def _kernel(table: KernelTable, case: CaseTable, files: SuiteFiles) -> Kernel:
    place = f"kernel {case.kernel!r}"
    if table.code_object is not None and table.source is None and not (table.flags or table.compile_commands):
        return Kernel(files.locate(table.code_object, f"{place}, code_object"), prebuilt=True)
    if table.source is None or table.code_object is not None:
        raise InputError(f"{place}: give either `source`, with any `flags`, or `code_object`")
    if not table.source.endswith(SOURCE_SUFFIXES):
        raise InputError(
            f"{place}: a source ends in one of {', '.join(SOURCE_SUFFIXES)}; "
            f"if {table.source!r} is compiled already, name it with `code_object`"
        )
    kernel = _source(files.locate(table.source, f"{place}, source"), table, files, f"{place}, flags")
    return replace(kernel, optimize=table.optimize)


def _source(path: str, table: KernelTable | ProgramTable, files: SuiteFiles, flags_key: str) -> Kernel:
    database = table.compile_commands
    recorded = recorded_flags(files.folder / os.path.expanduser(database), path) if database else ()
    return Kernel(
        path,
        recorded + _words(table.flags, flags_key),
        folder=str(files.folder),
        has_host_code=isinstance(table, ProgramTable),
    )


def _program(table: ProgramTable, files: SuiteFiles, needs: Needs | None) -> Command:
    if not table.program.endswith(HIP_SUFFIXES):
        raise InputError(
            f"program: a HIP source ends in one of {', '.join(HIP_SUFFIXES)}; "
            f"if {table.program!r} is built already, run it with `command`"
        )
    source = _source(files.locate(table.program, "program"), table, files, "flags")
    line = (Path(source.path).stem, *_words(table.args, "args"))
    return replace(command_of(replace(table, command=line), files.folder, needs=needs), program=source)


def _static_check(check: CheckTable, case: CaseTable, kernel: Kernel, files: SuiteFiles) -> StaticCheck:
    checked_patterns(tuple(check.counts.values()), "check.counts")
    checked_patterns(tuple(waiver.match for waiver in check.waive), "check.waive")
    filecheck = check.filecheck
    if filecheck is not None and not is_filecheck_text(filecheck):
        filecheck = read_text(Path(files.locate(filecheck, "check.filecheck")))
    limits = {name: limit if isinstance(limit, Limit) else Limit(max=limit) for name, limit in check.limits.items()}
    block = None if case.block is None else _three_axes(case.block)
    return StaticCheck(kernel, case.entry, check.rules, check.waive, check.counts, limits, filecheck, block)


def _launch(table: CaseTable, kernel: Kernel, files: SuiteFiles) -> Launch:
    if table.grid is None or table.block is None:
        raise InputError("a launch needs `grid` and `block`, such as grid = [1] and block = [64]")
    grid, block = _three_axes(table.grid), _three_axes(table.block)
    cluster = None if table.cluster is None else _three_axes(table.cluster)
    if math.prod(block) > MAX_BLOCK:
        raise InputError(f"block: {math.prod(block):,} work-items are more than a workgroup's {MAX_BLOCK:,}")
    if any(groups * items >= 1 << 32 for groups, items in zip(grid, block, strict=True)):
        raise InputError("grid: an axis has 2^32 work-items or more; `grid` counts workgroups")
    if cluster and math.prod(cluster) > MAX_CLUSTER:
        raise InputError(f"cluster: {math.prod(cluster):,} workgroups are more than a cluster's {MAX_CLUSTER}")
    args = tuple(_argument(argument, files) for argument in table.args)
    _check_names(args)
    buffers = buffers_in(args)
    if (size := sum(map(_buffer_bytes, buffers))) > MAX_BUFFER_BYTES:
        raise InputError(
            f"args: the buffers take {size / 2**30:,.1f} GiB, and the limit for one case is "
            f"{MAX_BUFFER_BYTES >> 30} GiB; use smaller shapes, or run a program of your own as a command"
        )
    if table.reference and not any(buffer.output for buffer in buffers):
        raise InputError("reference: no argument is an output; put `output = true` on those that the kernel writes")
    return Launch(
        kernel,
        grid,
        block,
        args,
        table.entry,
        table.shared_bytes,
        None if table.reference is None else files.function(table.reference, "reference"),
        table.vary_inputs,
        table.isolate,
        cluster,
    )


def _three_axes(axes: Axes) -> tuple[int, int, int]:
    x, y, z, *_ = *listed(axes), 1, 1
    return x, y, z


def _check_names(args: tuple[Argument, ...]) -> None:
    pointers = pointers_in(args)
    names = [argument.name for argument in (*pointers, *(each for each in args if not is_pointer(each)))]
    if len(set(names)) < len(names):
        raise InputError(f"args: two are named {max(names, key=names.count)!r}; rename one")
    buffers = [buffer.name for buffer in buffers_in(args)]
    for pointer in pointers:
        if pointer.same_as is not None and pointer.same_as not in buffers:
            raise InputError(
                f"argument {pointer.name!r}, same_as: no argument named {pointer.same_as!r} has a buffer of its own; "
                f"{suggestion(pointer.same_as, buffers)}"
            )


def is_pointer(argument: Argument) -> bool:
    """Whether the argument is the address of a buffer: its own, or the one that `same_as` names."""
    return argument.value is None and not argument.fields


def pointers_in(arguments: tuple[Argument, ...]) -> list[Argument]:
    """The pointer arguments in order, with those inside structs."""
    return [pointer for each in arguments for pointer in ([each] if is_pointer(each) else pointers_in(each.fields))]


def buffers_in(arguments: tuple[Argument, ...]) -> list[Argument]:
    """The pointer arguments that have a buffer of their own."""
    return [pointer for pointer in pointers_in(arguments) if pointer.same_as is None]


def _buffer_bytes(buffer: Argument) -> int:
    if buffer.shape is not None and buffer.dtype is not None:
        return math.prod(buffer.shape) * ITEM_BYTES[buffer.dtype]
    return os.path.getsize(buffer.file or buffer.expect or "")


def _argument(argument: Argument, files: SuiteFiles) -> Argument:
    place = f"argument {argument.name!r}"
    if fault := _argument_fault(argument):
        raise InputError(f"{place}: {fault}")
    if argument.fields:
        return replace(argument, fields=tuple(_argument(field, files) for field in argument.fields))
    init = argument.init
    return replace(
        argument,
        init=init if init is None or init in BUILT_IN_INITS else files.function(init, f"{place}, init"),
        file=argument.file and files.data(argument.file, f"{place}, file"),
        expect=argument.expect and files.data(argument.expect, f"{place}, expect"),
        output=argument.output or argument.expect is not None,
    )


def _argument_fault(argument: Argument) -> str | None:
    if argument.dtype is not None and argument.dtype not in ITEM_BYTES:
        return f"there is no dtype {argument.dtype!r}; {suggestion(argument.dtype, ITEM_BYTES)}"
    if "" in (argument.file, argument.expect):
        return "a file's name is empty; give one, or remove the key"
    if argument.fields:
        has_no_other_keys = argument == Argument(argument.name, fields=argument.fields)
        return None if has_no_other_keys else "a struct has only `name` and `fields`"
    if argument.same_as is not None:
        has_no_other_keys = argument == Argument(argument.name, same_as=argument.same_as)
        return (
            None
            if has_no_other_keys
            else f"`same_as` goes with `name` alone; put the other keys on {argument.same_as!r}"
        )
    if argument.value is not None:
        has_no_other_keys = argument.dtype is not None and argument == Argument(
            argument.name, argument.dtype, argument.value
        )
        return None if has_no_other_keys else "a scalar has `name`, `dtype` and `value`, and nothing else"
    if not (argument.file or argument.expect or (argument.dtype and argument.shape is not None)):
        return "give `dtype` and `value` for a scalar; `dtype` and `shape`, or `file`, for a buffer; or `fields`"
    if argument.shape is not None and (min(argument.shape, default=0) < 1 or len(argument.shape) > MAX_AXES):
        return f"`shape` lists 1 to {MAX_AXES} sizes, each at least 1"
    if argument.file and argument.init:
        return "give `file` or `init`, not both"
    tolerances = [each for each in (argument.rtol, argument.atol) if each is not None]
    if tolerances and not (argument.output or argument.expect):
        return "a tolerance belongs on an output; add `output = true`"
    return None if all(0 <= each < math.inf for each in tolerances) else "a tolerance is a number, 0 or more"


def command_of(table: CaseTable, folder: Path, build: Line | None = None, needs: Needs | None = None) -> Command:
    line = _line(table.command or "", "command")
    if not (line if isinstance(line, str) else line[0]).strip():
        raise InputError("command: it is empty")
    if table.count is not None:
        groups = _compiled(table.count, "count").groupindex
        if not {"k", "n"} <= groups.keys():
            raise InputError(r"count: name the groups for hits and trials, as in '(?P<k>\d+) of (?P<n>\d+) wrong'")
    return Command(
        line=line,
        cwd=os.path.normpath(folder / table.cwd),
        fail_on=checked_patterns(table.fail_on, "fail_on"),
        pass_on=checked_patterns(table.pass_on, "pass_on"),
        skip_on=checked_patterns(table.skip_on, "skip_on"),
        metrics={name: _metric(name, metric) for name, metric in table.metrics.items()},
        count=table.count,
        readers=None if table.readers is None else listed(table.readers),
        results=table.results,
        build=_line(build, "build") if build else None,
        needs=needs,
        gpu=table.gpu,
    )


def _line(line: Line, key: str) -> str | tuple[str, ...]:
    return _words((line,), key)[0] if isinstance(line, str) else _words(line, key)


def _words(values: tuple[object, ...], key: str) -> tuple[str, ...]:
    words = tuple(map(spelled, values))
    if any("\0" in word for word in words):
        raise InputError(f"{key}: it holds a NUL character, which no program can be given; remove it")
    return words


def _metric(name: str, metric: str | MetricTable) -> Metric:
    table = MetricTable(metric) if isinstance(metric, str) else metric
    if table.pattern and _compiled(table.pattern, f"metrics.{name}").groups == 0:
        raise InputError(rf"metrics.{name}: put a group around the number, as in '([\d.]+) TFlops'")
    return Metric(table.pattern, table.better, parse_rate(table.threshold) if table.threshold else None)

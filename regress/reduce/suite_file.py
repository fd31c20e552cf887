"""Writes a candidate as `reduced.ll`, with the suite that runs it."""

import shutil
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import tomli_w
from msgspec.structs import replace

from regress.cache import write_atomically
from regress.model import Argument, Launch, StaticCheck
from regress.reduce.interestingness import Candidate
from regress.reduce.launches import with_arguments
from regress.reduce.observing import Outputs
from regress.suite.bodies import buffers_in

SUITE, IR, DATA = "suite.toml", "reduced.ll", "data"
MARKER = "# Written by `regress reduce`."


def write_suite(folder: Path, candidate: Candidate, arch: str, expected: Outputs | None = None) -> None:
    body, kernel = candidate.body, candidate.body.kernel
    shutil.rmtree(folder / DATA, ignore_errors=True)
    keys = _launch_keys(body, folder, expected or {}) if isinstance(body, Launch) else _check_keys(body)
    suite = {
        "arch": arch,
        "kernels": {"reduced": _given(source=IR, flags=kernel.flags, optimize=kernel.optimize)},
        "cases": [_given(name="reduced", kernel="reduced", entry=body.entry, **keys)],
    }
    write_atomically(folder / SUITE, f"{MARKER}\n{tomli_w.dumps(suite)}".encode())
    write_atomically(folder / IR, candidate.ir.encode())


def _given(**keys: Any) -> dict[str, Any]:
    return {name: value for name, value in keys.items() if value}


def _check_keys(check: StaticCheck) -> dict[str, Any]:
    keys = msgspec.to_builtins(replace(check, entry=None, block=None))
    table = {name: value for name, value in keys.items() if name not in ("type", "kernel")}
    # The key itself is what makes the case a static one.
    return {"block": check.block, "check": table or {"waive": []}}


def _launch_keys(launch: Launch, folder: Path, expected: Outputs) -> dict[str, Any]:
    numbers = {buffer.name: number for number, buffer in enumerate(buffers_in(launch.args))}

    def with_files(argument: Argument) -> Argument:
        if not (argument.file or argument.name in expected):
            return argument
        (folder / DATA).mkdir(exist_ok=True)
        stem = f"{DATA}/{argument.name if argument.name.isidentifier() else numbers[argument.name]}"
        if argument.file:
            shutil.copyfile(argument.file, folder / f"{stem}.npy")
            argument = replace(argument, file=f"{stem}.npy")
        if argument.name in expected:
            np.save(folder / f"{stem}.expected.npy", np.frombuffer(expected[argument.name], argument.dtype))
            argument = replace(argument, expect=f"{stem}.expected.npy")
        return argument

    return {
        "races": True,
        "grid": launch.grid,
        "block": launch.block,
        "cluster": launch.cluster,
        "shared_bytes": launch.shared_bytes,
        "args": msgspec.to_builtins(with_arguments(launch, with_files).args),
    }

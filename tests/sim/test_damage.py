"""No damage to a code object or its records ends the process, or touches memory outside the launch's buffers."""

import random
from contextlib import suppress

import numpy as np
import pytest

from regress.errors import MachineError, RegressError
from regress.sim.library import Status
from regress.sim.program import Dispatch, Memory, Program
from regress.sim.records import module_record
from regress.sim.settings import Settings
from tests.sim import everyday, harness, test_descriptors, test_model_version

GUARD, ADDRESS = 256, 1 << 40
LAUNCHES = {
    "gemm": lambda: everyday.launch("gemm"),
    "scratch": lambda: everyday.launch("reversal", "-O0"),
    "gather": lambda: test_descriptors.SNIPPETS.launch("arrival"),
    "matrices": lambda: test_model_version.SNIPPETS.launch("fp8 matrices"),
}


def status_between_guards(program, work):
    arrays = [np.frombuffer(b"\x5a" * GUARD + each.initial + b"\x5a" * GUARD, np.uint8).copy() for each in work.buffers]
    memory = [Memory("buffer", ADDRESS * (4 + n), array[GUARD:-GUARD]) for n, array in enumerate(arrays)]
    kernarg = work.kernarg_with([each.address for each in memory])
    program.settings = Settings(instruction_budget=5000)
    run = program.run(Dispatch(work.entry, kernarg, work.grid, work.block), memory, seed=1)
    assert all((array[:GUARD] == 0x5A).all() and (array[-GUARD:] == 0x5A).all() for array in arrays)
    return run.status


def damaged(record, rng):
    changed = bytearray(record)
    for _ in range(rng.choice((1, 1, 3))):
        place = rng.randrange(len(changed))
        changed[place] = rng.choice((changed[place] ^ 1 << rng.randrange(8), rng.randrange(32), rng.randrange(256)))
    return bytes(changed[: rng.randrange(len(changed))] if rng.random() < 0.05 else changed)


@pytest.mark.parametrize("name", LAUNCHES)
def test_damaged_records(name):
    original, work = LAUNCHES[name]()
    module, code, rng = module_record(original.code_object), original.code_record(work.entry), random.Random(0)
    statuses = set()
    for trial in range(1000):
        records = (module, damaged(code, rng)) if trial % 4 else (damaged(module, rng), code)
        with suppress(MachineError):
            statuses.add(status_between_guards(Program(records[0], {work.entry: records[1]}.get), work))
    assert {Status.OK, Status.CRASH, Status.NOT_MODELLED, Status.BAD_RECORD} <= statuses


def test_damaged_machine_code():
    original, work = everyday.launch("gemm")
    data, rng = harness.artifact(everyday.SOURCE), random.Random(0)
    segment = next(each for each in original.code_object.segments if each.executable)
    start = data.index(segment.data) + original.code_object.kernel("gemm").entry - segment.address
    statuses = set()
    for _ in range(20):
        with suppress(RegressError):
            changed = data[:start] + damaged(data[start : start + 600], rng).ljust(600, b"\xff") + data[start + 600 :]
            statuses.add(status_between_guards(harness.load(changed), work))
    assert {Status.OK, Status.CRASH} <= statuses

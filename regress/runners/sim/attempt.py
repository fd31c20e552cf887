"""One simulated attempt of a workload: runs it, has it judged, and looks for the cause of a hit."""

import time
from contextlib import suppress

import msgspec
import numpy as np

from regress.model import Outcome, Result
from regress.sim.clashes import Clash, gravest
from regress.sim.dispatch import Dispatch
from regress.sim.faults import Fault
from regress.sim.machine import Machine
from regress.sim.memory import Region
from regress.sim.program import Program
from regress.suite.judging import judge
from regress.suite.workload import Workload

_FIRST_BUFFER = 0x2000_4000_0000
_BUFFER_SPACING = 1 << 36  # No 32-bit index, however wrong, reaches from one buffer into another.


def attempt(program: Program, workload: Workload, seed: int, seconds: float) -> Result:
    started = time.monotonic()
    machine, buffers = machine_for(program, workload, seed)
    try:
        machine.run(seconds)
    except Fault as fault:
        message = f"{fault}\nin {fault.place}" if fault.place else str(fault)
        result = Result(fault.outcome, message=message)
    else:
        pairs = zip(workload.buffers, buffers, strict=True)
        result = judge(workload, {buffer.name: region.data.tobytes() for buffer, region in pairs if buffer.output})
    left = seconds - (time.monotonic() - started)
    if result.outcome not in (Outcome.FAIL, Outcome.CRASH, Outcome.TIMEOUT) or left <= 0:
        return result
    return _with_clashes(result, _clashes(program, workload, seed, left))


def machine_for(
    program: Program, workload: Workload, seed: int, find_clashes: bool = False
) -> tuple[Machine, list[Region]]:
    buffers = [
        Region(
            buffer.name,
            _FIRST_BUFFER + number * _BUFFER_SPACING,
            np.frombuffer(buffer.initial, np.uint8).copy(),
        )
        for number, buffer in enumerate(workload.buffers)
    ]
    kernarg = workload.kernarg_with([region.address for region in buffers])
    kernel = program.code_object.kernel(workload.entry)
    dispatch = Dispatch(kernel, kernarg, workload.grid, workload.block, workload.shared_bytes)
    return Machine(program, dispatch, buffers, seed, find_clashes), buffers


def _clashes(program: Program, workload: Workload, seed: int, seconds: float) -> list[Clash]:
    """Watching every access is slow, so only a hit pays for it, by running again from its seed."""
    machine, _ = machine_for(program, workload, seed, find_clashes=True)
    with suppress(Fault):
        machine.run(seconds)
    return gravest(machine.clashes)


def _with_clashes(result: Result, clashes: list[Clash]) -> Result:
    if not clashes:
        return result
    return msgspec.structs.replace(
        result,
        message=f"{result.message}\n{clashes[0]}",
        log="\n".join([result.log, *map(str, clashes[1:])]).lstrip(),
        evidence=result.evidence | {"clashes": msgspec.to_builtins(clashes)},
    )

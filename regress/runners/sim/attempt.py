"""One simulated attempt of a workload: runs it, has it judged, and adds the races that were seen."""

from typing import Any

import msgspec
import numpy as np

from regress.model import Outcome, Result
from regress.runners.sim.races import with_races
from regress.sim.library import Status, model_version
from regress.sim.program import Dispatch, Memory, Program, Run
from regress.suite.judging import judge
from regress.suite.workload import Workload

_FIRST_BUFFER = 0x2000_4000_0000
_BUFFER_SPACING = 1 << 36  # No 32-bit index, however wrong, reaches from one buffer into another.
_MOST_UNREACHED = 16  # Stored with each pass.
_KERNELS_FAULTS = {Status.CRASH: Outcome.CRASH, Status.HANG: Outcome.TIMEOUT}
_MACHINE_FAULTS = (Status.BAD_RECORD, Status.OUT_OF_MEMORY)


def attempt(program: Program, workload: Workload, seed: int, seconds: float, races_are_hits: bool = False) -> Result:
    run, buffers = launch(program, workload, seed, seconds)
    if run.status:
        outcome = _KERNELS_FAULTS.get(run.status, Outcome.ERROR)
        result = Result(outcome, message=run.message, machine_fault=run.status in _MACHINE_FAULTS)
    else:
        pairs = zip(workload.buffers, buffers, strict=True)
        result = judge(workload, {buffer.name: memory.data.tobytes() for buffer, memory in pairs if buffer.output})
    result = with_races(result, run.races, races_are_hits, run.stale_load)
    evidence = result.evidence | {"model": model_version()}
    if result.outcome is Outcome.PASS:
        evidence["coverage"] = _coverage(program, workload, run)
    return msgspec.structs.replace(result, evidence=evidence)


def launch(
    program: Program, workload: Workload, seed: int, seconds: float = 0, detect_races: bool = True
) -> tuple[Run, list[Memory]]:
    """Runs it from the initial values of its buffers and of the code object's variables."""
    buffers = [
        Memory(
            buffer.name, _FIRST_BUFFER + number * _BUFFER_SPACING, np.frombuffer(bytearray(buffer.initial), np.uint8)
        )
        for number, buffer in enumerate(workload.buffers)
    ]
    kernarg = workload.kernarg_with([memory.address for memory in buffers])
    cluster = (0, 0, 0) if workload.cluster == (1, 1, 1) else workload.cluster
    dispatch = Dispatch(workload.entry, kernarg, workload.grid, workload.block, workload.shared_bytes, cluster)
    program.reset()
    return program.run(dispatch, buffers, seed, seconds, detect_races), buffers


def _coverage(program: Program, workload: Workload, run: Run) -> dict[str, Any]:
    coverage = program.coverage(workload.entry)
    return {
        "executed": run.instructions,
        "instructions": coverage.instructions,
        "reached": coverage.reached,
        "unreached": msgspec.to_builtins(coverage.unreached[:_MOST_UNREACHED]),
    }

"""Runs a dispatch to its end: starts workgroups as there is room, and gives their waves turns."""

import math
import time
from collections.abc import Iterable

import numpy as np

from regress.sim.clashes import Clashes, ClashFinder
from regress.sim.dispatch import Dispatch, Launcher
from regress.sim.faults import Fault, Hang, Unsupported
from regress.sim.image import load_image
from regress.sim.memory import AddressSpace, Region
from regress.sim.pending import land_all, land_due
from regress.sim.program import Program
from regress.sim.schedule import Schedule
from regress.sim.wave import LANES, Wave, Workgroup

# The waves that run at a time, and the bytes of their registers, LDS and scratch. The first pair is enough for
# workgroups to meet. More start if all of those spin, up to the second, which bounds the memory of a launch.
_USUAL_ROOM = 128, 16 << 20
_MOST_ROOM = 4096, 128 << 20
_CHECK_INTERVAL = 20_000  # Instructions between looks at the time, and for waves that spin.
_LONGEST_SPIN = 200  # Instructions. A longer endless loop, or one that counts, is ended by the time limit.


def _groups_within(dispatch: Dispatch, waves: int, size: int) -> int:
    lane_bytes = dispatch.scratch_bytes + 4 * dispatch.kernel.vgprs
    group_bytes = dispatch.lds_bytes + dispatch.waves_per_group * LANES * lane_bytes
    return max(2, min(waves // dispatch.waves_per_group, size // max(group_bytes, 1)))


class Machine:
    """One launch. The same program, dispatch, memory and seed give the same run, bit for bit."""

    def __init__(
        self,
        program: Program,
        dispatch: Dispatch,
        buffers: Iterable[Region],
        seed: int,
        find_clashes: bool = False,
    ) -> None:
        self.executed = 0  # Wave-instructions.
        self.clashes: Clashes = {}
        self._program = program
        self._dispatch = dispatch
        self._buffers = list(buffers)
        self._find_clashes = find_clashes
        self._schedule = Schedule(seed)
        self._memory = AddressSpace()
        self._positions = dispatch.positions()
        self._unstarted = math.prod(dispatch.grid)
        self._groups: list[Workgroup] = []
        self._runnable: list[Wave] = []
        self._room = _groups_within(dispatch, *_USUAL_ROOM)
        self._last_finish = -math.inf

    def run(self, seconds: float = math.inf) -> None:
        """Changes the buffers in place. Raises a `Fault` where the kernel does not reach its end."""
        self._launcher = Launcher(self._program, self._dispatch)
        for region in (*load_image(self._program.code_object), *self._launcher.regions, *self._buffers):
            self._memory.map(region)
        started = time.monotonic()
        with np.errstate(all="ignore"):
            self._start_groups()
            while self._run_until(self.executed + _CHECK_INTERVAL):
                self._check_spinning()
                if self._groups and time.monotonic() - started > seconds:
                    raise self._out_of_time(seconds, self._last_finish - started)
        if self._groups:
            raise self._hang("deadlock: every wave waits at a barrier that cannot complete")

    def _start_groups(self) -> None:
        dispatch = self._dispatch
        while self._unstarted and len(self._groups) < self._room:
            self._unstarted -= 1
            group = Workgroup(
                next(self._positions),
                self._memory,
                dispatch.lds_bytes,
                dispatch.scratch_bytes,
                self._schedule,
                self._runnable,
            )
            if self._find_clashes:
                group.clashes = ClashFinder(dispatch.lds_bytes, dispatch.waves_per_group, self.clashes)
            self._launcher.start(group)
            self._groups.append(group)

    def _run_until(self, executed: int) -> bool:
        """Whether any wave can still run."""
        runnable, random, turn = self._runnable, self._schedule.random, self._schedule.turn
        while runnable and self.executed < executed:
            wave = runnable[int(random() * len(runnable))]
            if random() < wave.pace:
                self._give_turn(wave, turn())
        return bool(runnable)

    def _give_turn(self, wave: Wave, length: int) -> None:
        group = wave.group
        land_due(group)
        finder = group.clashes
        count, address = 0, wave.pc
        try:
            while count < length:
                count += 1
                address = wave.pc
                step, wave.pc = wave.code[address]
                if finder:
                    finder.executing(wave, wave.code.decodings[address])
                if step(wave):
                    break
        except Fault as fault:
            fault.place = f"{wave}, {self._program.describe(address)}"
            raise
        group.clock += count
        self.executed += count
        if not group.waves:
            self._finish(group)

    def _finish(self, group: Workgroup) -> None:
        self._last_finish = time.monotonic()
        self._groups.remove(group)
        group.due.clear()  # Cycles through these would keep its registers and LDS until a collection.
        group.clashes = None
        self._start_groups()

    def _check_spinning(self) -> None:
        """Ends a launch whose waves all come back to the same state, having written nothing."""
        before = self._progress()
        if not all(self._spins(wave) for wave in list(self._runnable)):
            return
        for group in self._groups:
            for wave in group.waves:
                land_all(wave)
        if self._progress() != before:
            return
        most = _groups_within(self._dispatch, *_MOST_ROOM)
        if not self._unstarted or self._room >= most:
            raise self._hang("endless loop: every wave that can run repeats itself and changes nothing")
        self._room = min(2 * self._room, most)
        self._start_groups()

    def _progress(self) -> list[object]:
        groups = [(group.lds.writes, len(group.waves), group.position) for group in self._groups]
        return [self._memory.writes, groups, len(self._runnable)]

    def _spins(self, wave: Wave) -> bool:
        def state() -> tuple[object, ...]:
            land_all(wave)
            return wave.vgprs.tobytes(), tuple(wave.sgprs), wave.scc, wave.code.mode, wave.signals

        address, before = wave.pc, state()
        for _ in range(_LONGEST_SPIN):
            self._give_turn(wave, 1)
            if wave.blocked or wave not in wave.group.waves:
                return False
            if wave.pc == address and not wave.stalled and state() == before:
                return True
        return False

    def _out_of_time(self, seconds: float, last_finish: float) -> Fault:
        if last_finish > seconds / 2:
            left = self._unstarted + len(self._groups)
            return Unsupported(
                "the launch is too large to simulate in time; make it smaller or raise `timeout`\n"
                f"workgroups were still finishing after {seconds:g} s, with {left} to go"
            )
        return self._hang(f"the kernel did not end within {seconds:g} s")

    def _hang(self, message: str) -> Hang:
        hang = Hang(message)
        wave = min(self._runnable, key=lambda wave: wave.serial, default=self._groups[0].waves[0])
        hang.place = f"{wave}, {self._program.describe(wave.pc)}"
        return hang

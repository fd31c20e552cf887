"""Transposing loads.

Each lane fetches from its own address. Of n elements, lane L then takes element L % n from each of n lanes.
"""

from collections.abc import Callable
from functools import partial

import numpy as np

from regress.sim import addressing
from regress.sim.decoding import DST, Builder, Decoding, Step
from regress.sim.fragments import runs_on_whole_wave
from regress.sim.memory import Access
from regress.sim.number_formats import pack, unpack
from regress.sim.pending import issue
from regress.sim.wave import LANE_IDS, LANES, Wave

SourceLane = Callable[[int, int], int]  # Of a lane, and of the number of one of its results.


def _in_eights(lane: int, number: int) -> int:
    return lane // 8 * 8 + number


def _in_fours_by_turns(lane: int, number: int) -> int:
    return lane // 16 * 16 + lane // 8 % 2 * 4 + number % 4 + number // 4 * 8


def _in_eights_by_turns(lane: int, number: int) -> int:
    return lane // 16 * 8 + number % 8 + number // 8 * 16


def _load(width: int, source_lane: SourceLane, op: Decoding) -> Step:
    first, registers = op.register(0, DST), op.operands[0].count
    count = 32 * registers // width
    sources = np.array([[source_lane(lane, number) for lane in range(LANES)] for number in range(count)])
    if op.instruction.opcode.startswith("ds_"):
        locate = addressing.lds_locator(op, 1, 4 * registers, writes=False)
    else:
        locate = addressing.global_locator(op, 1, 2, 4 * registers, writes=False)

    def deliver(wave: Wave, access: Access) -> None:
        fetched = unpack(access.read().view(np.uint32).T, width)
        wave.views["u32"][first : first + registers] = pack(fetched[LANE_IDS % count, sources], width)

    def step(wave: Wave) -> None:
        runs = runs_on_whole_wave(op, wave)
        ((_, _, access),) = locate(wave)
        issue(wave, op, partial(deliver, wave, access) if runs else None, access)

    return step


# The 6-bit forms and the global 4-bit one are left out: their lane maps are not established.
INSTRUCTIONS: dict[str, Builder] = {
    "ds_load_tr16_b128": partial(_load, 16, _in_eights),
    "ds_load_tr8_b64": partial(_load, 8, _in_fours_by_turns),
    "ds_load_tr4_b64": partial(_load, 4, _in_eights_by_turns),
    "global_load_tr16_b128": partial(_load, 16, _in_eights),
    "global_load_tr8_b64": partial(_load, 8, _in_eights),
}

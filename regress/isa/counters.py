"""Which instruction takes a slot in which wait counter, in what order it completes, and what a wait waits for.

A wait for n blocks until at most n slots of that counter remain. Operations of one stream complete in the order of
their issue, and nothing orders two streams. So an operation is surely done after a wait for n only if at least n
younger ones of its own stream exist; for one in no stream, only if n is 0.
"""

import re
from enum import StrEnum
from functools import cache
from typing import NamedTuple

from regress.isa.disassembly import Instruction


class Counter(StrEnum):
    LOAD = "loadcnt"
    STORE = "storecnt"
    DS = "dscnt"
    KM = "kmcnt"
    ASYNC = "asynccnt"
    TENSOR = "tensorcnt"
    SAMPLE = "samplecnt"
    BVH = "bvhcnt"
    VM = "vmcnt"  # These last two are gfx9's.
    LGKM = "lgkmcnt"


class Slot(NamedTuple):
    counter: Counter
    stream: str | None  # None: it may complete in any order.


# The most that a counter holds. A full one stalls issue, and a wait for this many waits for nothing.
LIMITS = dict.fromkeys(Counter, 63) | {Counter.KM: 31, Counter.BVH: 7, Counter.LGKM: 15}

_LOAD = Slot(Counter.LOAD, "load")
_STORE = Slot(Counter.STORE, "store")
_DS = Slot(Counter.DS, "ds")

# The first match wins. An atomic that returns a value is looked up with " return" after its name.
_GFX12 = (
    (r"(global|cluster)_load_async_to_lds|ds_atomic_async_barrier_arrive", (Slot(Counter.ASYNC, "async load"),)),
    (r"global_store_async_from_lds", (Slot(Counter.ASYNC, "async store"),)),
    (r"tensor_(load|store)", (Slot(Counter.TENSOR, "tensor"),)),
    (r"ds_(nop|param_load|direct_load)|\w+_prefetch", ()),
    (r"ds_", (_DS,)),
    (r"flat_(load|atomic.* return)", (_LOAD, _DS)),
    (r"flat_(store|atomic)", (_STORE, _DS)),
    (r"image_(sample|gather|msaa_load|get_lod)", (Slot(Counter.SAMPLE, "sample"),)),
    (r"image_bvh", (Slot(Counter.BVH, "bvh"),)),
    (r"(global|t?buffer|scratch|cluster|image)_(load|get_resinfo|atomic.* return)|global_inv", (_LOAD,)),
    (r"(global|t?buffer|scratch|image)_(store|atomic)|global_wb", (_STORE,)),
    (r"s_(load|buffer_load|sendmsg|barrier_signal_isfirst|barrier_leave|get_barrier_state)", (Slot(Counter.KM, None),)),
)
_GFX9 = (
    (r"ds_nop", ()),
    (r"ds_", (Slot(Counter.LGKM, "ds"),)),
    (r"flat_", (Slot(Counter.VM, None), Slot(Counter.LGKM, None))),
    (r"(global|t?buffer|scratch|image)_(load|store|atomic|sample|gather|get)", (Slot(Counter.VM, "vmem"),)),
    (r"buffer_(inv|wb)", (Slot(Counter.VM, "vmem"),)),
    (r"s_(buffer_|scratch_)?(load|store|atomic)|s_(memtime|memrealtime|sendmsg|dcache)", (Slot(Counter.LGKM, None),)),
)

_SINGLE_WAITS = {f"s_wait_{counter}": counter for counter in Counter}
_COMBINED_WAITS = {"s_wait_loadcnt_dscnt": Counter.LOAD, "s_wait_storecnt_dscnt": Counter.STORE}


def has_counter_table(arch: str) -> bool:
    return arch.startswith(("gfx9", "gfx12"))


def returns_value(atomic: Instruction) -> bool:
    """Whether a vector-memory atomic writes the old value to a register."""
    modifiers = atomic.modifiers
    return "RETURN" in str(modifiers.get("th")) or "glc" in modifiers or "sc0" in modifiers


def slots_of(instruction: Instruction, arch: str) -> tuple[Slot, ...]:
    """The slots that it takes at issue, whatever EXEC is. Most instructions take none."""
    name = instruction.opcode
    if "_atomic" in name and returns_value(instruction):
        name += " return"
    return _slots(name, arch.startswith("gfx9"))


@cache
def _slots(name: str, gfx9: bool) -> tuple[Slot, ...]:
    return next((slots for pattern, slots in (_GFX9 if gfx9 else _GFX12) if re.match(pattern, name)), ())


def waits_of(instruction: Instruction) -> dict[Counter, int]:
    """How many slots of each counter may remain after it. Empty unless it waits for data."""
    name = instruction.opcode
    if not name.startswith("s_wait"):
        return {}
    field = int(instruction.encoding[4:8], 16)
    if name == "s_wait_idle":
        waits = dict.fromkeys(Counter, 0)
    elif name in _SINGLE_WAITS:
        waits = {_SINGLE_WAITS[name]: field}
    elif name in _COMBINED_WAITS:
        waits = {_COMBINED_WAITS[name]: (field >> 8) & 63, Counter.DS: field & 63}
    elif name == "s_waitcnt" and instruction.encoding.startswith("BF8C"):
        waits = {Counter.VM: (field & 15) | ((field >> 14) << 4), Counter.LGKM: (field >> 8) & 15}
    elif name == "s_waitcnt":  # gfx1201 keeps the old instruction, and treats it as `s_wait_idle`.
        waits = dict.fromkeys(Counter, 0)
    else:
        return {}
    return {counter: count for counter, count in waits.items() if count < LIMITS[counter]}

"""What each instruction reads, writes and waits for. The static checks and the simulator both use this."""

import re
from enum import IntFlag
from functools import cache

import msgspec

from regress.isa.counters import Counter, Slot, returns_value, slots_of, waits_of
from regress.isa.disassembly import Instruction
from regress.isa.registers import EXEC, M0, SCC, VCC, bank_field, bank_of, register_set, registers_named

_NO_RESULT = re.compile(
    r"s_(nop|clause|delay|endpgm|trap|sendmsg(?!_rtn)|ttrace|monitor|\w+_mode|\w+perflevel)|v_nop|\w+_(inv|wb)"
    r"|s_(cmp|bitcmp|c?branch|set(?!_inactive)|add_pc|barrier|sleep|wait|wakeup|prefetch|rfe|alloc|dcache|atc|\w*store)"
    r"|tensor_|\w+_(prefetch|store)|\w+_load_(async|lds)"
)
_TWO_RESULTS = re.compile(r"v_(\w+_co_|mad_[ui]64_[ui]32|div_scale|swap|permlane\w+_swap)")
_DS_RESULT = re.compile(r"ds_(load|read|\w*permute|swizzle|append|consume|\w+_rtn)")
_READS_RESULT = re.compile(
    r"s_(addk|mulk|cmov|bitset|fmac|atomic)|v_(\w*mac_|dot\d(ac)?c|writelane|\w*swap|swmmac)|\w*buffer_atomic"
)
_WRITES_SCC = re.compile(
    r"s_((add|sub|min|max)[bck]?(_co)?(_ci)?_[iu]32|n?and|n?or|xn?or|not|lsh[lr]|ashr|bfe|abs|cmp|bitcmp|wqm|quadmask"
    r"|bcnt|alloc_vgpr|barrier_(signal_isfirst|leave))"
)
_READS_M0 = re.compile(
    r"[sv]_(movrel|swaprel)|s_sendmsg|ds_(\w+_addtid|append|consume|gws)|cluster_load|\w+_load_lds|buffer_store_lds"
)
_READS_SCC = re.compile(r"s_(cselect|cmov|cbranch_scc|addc|subb|\w+_co_ci)")
_MATRIX = ("v_mfma", "v_smfmac", "v_wmma", "v_swmmac")


class Lds(IntFlag):
    NONE = 0
    READ = 1
    WRITE = 2
    COPY = 4  # To or from global memory, which nothing orders with the wave's own `ds_*` instructions.


_LDS_USES = (
    (r"ds_(nop|gws|\w*permute|swizzle|\w+barrier_arrive)", Lds.NONE),
    (r"(ds|flat)_(load|read)", Lds.READ),
    (r"(ds|flat)_(store(?!xchg)|write)", Lds.WRITE),
    (r"ds_|flat_atomic", Lds.READ | Lds.WRITE),
    (r"\w+_to_lds|\w+_load_lds|buffer_load\w+ lds", Lds.WRITE | Lds.COPY),
    (r"\w+_from_lds|buffer_store_lds", Lds.READ | Lds.COPY),
)


class Effects(msgspec.Struct, frozen=True, gc=False):
    """Public. Registers are numbered as in `registers.py`, with the VGPR banks applied."""

    reads: int  # A set, implicit SCC, VCC and M0 included. EXEC is in it only where it is named or tested.
    writes: int
    results: tuple[range, ...]  # The registers of each operand that is written. These operands come first.
    operands: tuple[range, ...]  # The registers of every operand. A constant has none.
    slots: tuple[Slot, ...] = ()
    waits: dict[Counter, int] = {}
    lds: Lds = Lds.NONE
    matrix: bool = False
    signals: str = ""  # The barrier that it signals, if any: "workgroup", "cluster" or "named".
    awaits: str = ""
    halves: "tuple[Effects, ...]" = ()  # Each half of a VOPD pair by itself. `reads` and `writes` above cover both.

    def computed_from(self, sources: int) -> int:
        """The registers that it writes from any of those."""
        if self.halves:
            return self.halves[0].computed_from(sources) | self.halves[1].computed_from(sources)
        return self.writes if self.reads & sources else 0


def effects_of(instruction: Instruction, arch: str, wave_size: int, banks: int = 0) -> Effects:
    """`banks` is the operand of the last `s_set_vgpr_msb`. Objdump's annotation forgets it at each branch."""
    name = instruction.opcode
    reads, writes, reads_result = _implicit(name, wave_size)
    is_valu = name.startswith("v_")
    count = _usual_result_count(name, arch) if is_valu else _result_count(instruction, arch)
    operands = []
    for position, operand in enumerate(instruction.operands):
        registers = registers_named(operand.text, banks and bank_of(banks, bank_field(name, position, count)))
        mask = register_set(registers)
        operands.append(registers)
        if position < count:
            writes |= mask
        if position >= count or reads_result:
            reads |= mask
    if "lds" in instruction.modifiers:
        reads |= 1 << M0
    if name == "v_dual_cndmask_b32" and len(operands) == 3:
        reads |= 1 << VCC
    registers_used = reads, writes, tuple(operands[:count]), tuple(operands)
    if instruction.dual:
        first, second = Effects(*registers_used), effects_of(instruction.dual, arch, wave_size, banks)
        both = reads | second.reads, writes | second.writes
        return Effects(*both, first.results, first.operands, halves=(first, second))
    if is_valu:
        return Effects(*registers_used, matrix=name.startswith(_MATRIX))
    barrier = _barrier(instruction) if name.startswith("s_barrier") else ""
    return Effects(
        *registers_used,
        slots=slots_of(instruction, arch),
        waits=waits_of(instruction),
        lds=_lds_use(f"{name} lds" if "lds" in instruction.modifiers else name),
        signals=barrier if name == "s_barrier" or "signal" in name else "",
        awaits=barrier if name in ("s_barrier", "s_barrier_wait") else "",
    )


def _result_count(instruction: Instruction, arch: str) -> int:
    name = instruction.opcode
    if "_atomic" in name and not name.startswith("ds_"):
        return int(returns_value(instruction))
    return 0 if "lds" in instruction.modifiers else _usual_result_count(name, arch)


@cache
def _usual_result_count(name: str, arch: str) -> int:
    if name.startswith("v_cmpx"):
        return int(arch.startswith("gfx9"))
    if name.startswith("ds_"):
        return int(bool(_DS_RESULT.match(name)))
    return 0 if _NO_RESULT.match(name) else 2 if _TWO_RESULTS.match(name) else 1


@cache
def _implicit(name: str, wave_size: int) -> tuple[int, int, bool]:
    """What it reads and writes without naming it, and whether it reads its result."""
    reads = writes = 0
    if "saveexec" in name or "wrexec" in name or name.startswith("v_cmpx"):
        reads = writes = _lane_mask(EXEC, wave_size)
    if name.startswith("s_cbranch_exec"):
        reads = _lane_mask(EXEC, wave_size)
    if name.startswith(("s_cbranch_vcc", "v_div_fmas")):
        reads = _lane_mask(VCC, wave_size)
    if _READS_SCC.match(name):
        reads = 1 << SCC
    if _READS_M0.match(name) and not name.startswith("s_sendmsg_rtn"):
        reads |= 1 << M0
    if _WRITES_SCC.match(name):
        writes |= 1 << SCC
    return reads, writes, bool(_READS_RESULT.match(name))


def _lane_mask(first: int, wave_size: int) -> int:
    return register_set(range(first, first + wave_size // 32))


@cache
def _lds_use(name: str) -> Lds:
    return next((use for pattern, use in _LDS_USES if re.match(pattern, name)), Lds.NONE)


def _barrier(instruction: Instruction) -> str:
    if not instruction.operands:
        return "workgroup"
    return {0xFFFF: "workgroup", 0xFFFD: "cluster"}.get(int(instruction.operands[0].value) & 0xFFFF, "named")

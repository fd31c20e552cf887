"""One numbering for all registers, and gfx1250's VGPR banks. The static checks and the simulator both use these.

VGPRs are 0 to 1023, and AGPRs follow. A scalar register's number is `SGPR` plus its operand code in the encoding.
A set of registers is an integer with those bits set.
"""

import re
from collections.abc import Iterator
from enum import IntEnum
from functools import lru_cache

from regress.isa.disassembly import Instruction
from regress.targets import is_gfx1250

AGPR, SGPR = 1024, 1280
VCC, TTMP, NULL, M0, EXEC, SCC = SGPR + 106, SGPR + 108, SGPR + 124, SGPR + 125, SGPR + 126, SGPR + 128
VECTOR_REGISTERS = (1 << SGPR) - 1
EXEC_REGISTERS = 0b11 << EXEC

BANK_SIZE = 256
MODE_BANK_SHIFT = 12
MODE_BANKS = 0xFF << MODE_BANK_SHIFT  # The bits of the MODE register that mirror `s_set_vgpr_msb`.
HW_REG_MODE = 1

_FIRST = {"v": 0, "a": AGPR, "s": SGPR, "ttmp": TTMP}
_SINGLES = {"vcc_lo": VCC, "vcc_hi": VCC + 1, "m0": M0, "exec_lo": EXEC, "exec_hi": EXEC + 1, "src_scc": SCC}
_PAIRS = {"vcc": VCC, "exec": EXEC}
_NAMES = {number: name for name, number in _SINGLES.items()} | {SCC: "scc"}
_RUN = re.compile(r"(v|s|a|ttmp)\[?(\d+)(?::(\d+)\])?")


class BankField(IntEnum):
    """The two-bit fields in the operand of `s_set_vgpr_msb`, from the lowest. `banks` always means that operand."""

    SRC0 = 0
    SRC1 = 1
    SRC2 = 2
    DST = 3


@lru_cache(1 << 14)
def registers_named(text: str, bank: int = 0) -> range:
    """The registers of an operand such as `v[4:7]` or `vcc`, whose VGPRs are in that bank. A constant has none."""
    if run := _RUN.fullmatch(text):
        base = bank * BANK_SIZE if run[1] == "v" else _FIRST[run[1]]
        return range(base + int(run[2]), base + int(run[3] or run[2]) + 1)
    if text in _SINGLES:
        return range(_SINGLES[text], _SINGLES[text] + 1)
    return range(_PAIRS[text], _PAIRS[text] + 2) if text in _PAIRS else range(0)


def register_name(number: int) -> str:
    kind = max((kind for kind in _FIRST if _FIRST[kind] <= number), key=_FIRST.__getitem__)
    return _NAMES.get(number, f"{kind}{number - _FIRST[kind]}")


def register_set(registers: range) -> int:
    return ((1 << len(registers)) - 1) << registers.start


def bits_in(mask: int) -> Iterator[int]:
    """The members of a set, lowest first."""
    while mask:
        lowest = mask & -mask
        yield lowest.bit_length() - 1
        mask ^= lowest


def bank_field(opcode: str, position: int, results: int) -> BankField | None:
    """The field that gives the bank of an operand, where the first `results` operands are written."""
    if "buffer_" in opcode or "_load_async" in opcode:  # Their first operand counts as a result, even if it is read.
        return {0: BankField.DST, 1: BankField.SRC0}.get(position)
    if position < results:  # A second result in VGPRs is the source of a swap.
        return BankField.SRC0 if position else BankField.DST
    if "_store_addtid" in opcode:  # It has no address, and its data is the second source all the same.
        return BankField.SRC1
    return BankField(position - results) if position - results <= BankField.SRC2 else None


def bank_of(banks: int, field: BankField | None) -> int:
    """An operand with no field, such as a WMMA's scale, is always in bank 0."""
    return 0 if field is None else (banks >> (2 * field)) & 3


def banks_in_mode(mode: int) -> int:
    """MODE has the same four fields, with the result's first."""
    fields = (mode & MODE_BANKS) >> MODE_BANK_SHIFT
    return ((fields >> 2) | (fields << 6)) & 0xFF


def banks_after(instruction: Instruction, arch: str, banks: int) -> int:
    """The banks once the instruction has run. They are 0 at a kernel's entry."""
    if instruction.opcode == "s_set_vgpr_msb":
        return int(instruction.operands[0].value) & 0xFF
    sets_mode = instruction.opcode == "s_setreg_imm32_b32" and (instruction.words[0] & 63) == HW_REG_MODE
    if sets_mode and is_gfx1250(arch):
        # The hardware takes the banks from the unshifted immediate, whichever bits it names. LLVM relies on that.
        return banks_in_mode(instruction.words[1])
    return banks

"""Branches, calls, waits, barriers and modes."""

import re
from collections.abc import Callable
from functools import partial

from regress.isa.counters import Counter, waits_of
from regress.sim.addressing import signed
from regress.sim.decoding import MODE_BANK_SHIFT, MODE_FP16_OVERFLOW, Builder, Decoding, Step
from regress.sim.faults import Crash
from regress.sim.image import IMAGE_ADDRESS
from regress.sim.pending import issue, must_wait, overtake_oldest, retire
from regress.sim.schedule import COUNTERS, LAGGING_PACE
from regress.sim.wave import EXEC, VCC, Wave

_WORKGROUP_BARRIER = 0xFFFF
_MODE, _SCHED_MODE, _IB_STS2 = 1, 26, 28  # Hardware registers.
_MODE_REPLAY = 1 << 25  # Of page faults, which do not happen here.
_MODE_BANKS = 0xFF << MODE_BANK_SHIFT
_MODE_MODELLED = 0xFF | _MODE_BANKS | MODE_FP16_OVERFLOW
_DEBUG_TRAP = 3

_CONDITIONS: dict[str, Callable[[Wave], object]] = {
    "s_branch": lambda wave: True,
    "s_cbranch_scc0": lambda wave: not wave.scc,
    "s_cbranch_scc1": lambda wave: wave.scc,
    "s_cbranch_vccz": lambda wave: not wave.sgprs[VCC],
    "s_cbranch_vccnz": lambda wave: wave.sgprs[VCC],
    "s_cbranch_execz": lambda wave: not wave.sgprs[EXEC],
    "s_cbranch_execnz": lambda wave: wave.sgprs[EXEC],
}
_WAITS = [f"s_wait_{name}" for name in (*COUNTERS, "loadcnt_dscnt", "storecnt_dscnt", "idle")]
# They bear only on timing, caches and page faults.
_WITHOUT_EFFECT = """
    s_nop v_nop s_delay_alu s_wait_alu s_clause s_wait_xcnt s_setprio s_setprio_inc_wg s_sleep s_sleep_var
    s_wakeup s_version s_icache_inv s_dcache_inv s_prefetch_inst s_prefetch_inst_pc_rel s_prefetch_data
    s_prefetch_data_pc_rel s_buffer_prefetch_data global_prefetch_b8 flat_prefetch_b8
"""


def _nothing(op: Decoding) -> Step:
    op.unread_modifiers.clear()
    return lambda wave: None


def _branch(condition: Callable[[Wave], object], op: Decoding) -> Step:
    target = op.instruction.target
    assert target is not None

    def step(wave: Wave) -> None:
        if condition(wave):
            wave.pc = target

    return step


def _jump(op: Decoding, link: bool, to: int | None) -> Step:
    """Saves the next address in operand 0, goes to the address in operand `to`, or both."""
    save = op.scalar_destination(0, 64) if link else None
    target = None if to is None else op.scalar(to, "u64")

    def step(wave: Wave) -> None:
        following = wave.pc
        if target:
            wave.pc = target(wave) - IMAGE_ADDRESS
        elif op.instruction.target is not None:
            wave.pc = op.instruction.target
        if save:
            save(wave, following + IMAGE_ADDRESS)

    return step


def _add_pc(op: Decoding) -> Step:
    distance = op.scalar(0, "i64")

    def step(wave: Wave) -> None:
        wave.pc += signed(distance(wave))

    return step


def _wait(op: Decoding) -> Step:
    waits = [(counter, count) for counter, count in waits_of(op.instruction).items() if counter in COUNTERS]
    address = op.instruction.address

    def step(wave: Wave) -> bool:
        if not wave.stalled:
            for counter, count in waits:
                if must_wait(wave, counter, count) and wave.group.schedule.stalls():
                    wave.stalled, wave.pc = True, address
                    return True
        wave.stalled = False
        for counter, count in waits:
            retire(wave, counter, count)
        return False

    return _lingering(step, (Counter.STORE,), op) if (Counter.STORE, 0) in waits else step


def _lingering(drain: Step, counters: tuple[Counter, ...], op: Decoding) -> Step:
    """Lets other waves see a flag ahead of the data stored before it, which draining both at once would hide."""

    def step(wave: Wave) -> bool | None:
        if not wave.stalled and overtake_oldest(wave, counters):
            wave.stalled, wave.pc, wave.pace = True, op.instruction.address, LAGGING_PACE
            return True
        wave.pace = wave.usual_pace
        return drain(wave)

    return step


def _end(wave: Wave) -> bool:
    for counter in COUNTERS:
        retire(wave, counter, 0)
    wave.group.end(wave)
    return True


def _require_workgroup_barrier(op: Decoding) -> None:
    barrier = op.operands[0]
    if barrier.kind != "int" or int(barrier.value) & 0xFFFF != _WORKGROUP_BARRIER:
        raise op.unsupported("a named or cluster barrier")


def _barrier_signal(op: Decoding) -> Step:
    _require_workgroup_barrier(op)
    return lambda wave: wave.group.signal(wave)


def _barrier_signal_first(op: Decoding) -> Step:
    _require_workgroup_barrier(op)

    def step(wave: Wave) -> None:
        wave.scc = not wave.group.arrivals
        issue(wave, op, None)
        wave.group.signal(wave)

    return step


def _barrier_wait(op: Decoding) -> Step:
    _require_workgroup_barrier(op)

    def step(wave: Wave) -> bool:
        if wave.released or not wave.group.has_barrier:
            wave.released = False
            wave.barriers_passed += 1
            return False
        wave.pc = op.instruction.address
        wave.group.block(wave)
        return True

    return step


def _hardware_field(op: Decoding) -> tuple[int, int, int]:
    """The register, the first bit, and a mask of the bits."""
    word = op.instruction.words[0]
    shift = word >> 6 & 31
    return word & 63, shift, ((2 << (word >> 11 & 31)) - 1) << shift


def _register_name(op: Decoding) -> str:
    return "the register " + re.split(r"[(,)]", op.instruction.text.partition("hwreg")[2] + "()")[1]


def _get_register(op: Decoding) -> Step:
    register, shift, field = _hardware_field(op)
    if register not in (_MODE, _IB_STS2):
        raise op.unsupported(_register_name(op))
    value = (op.mode & field) >> shift if register == _MODE else 0  # Zero says that there is no cluster.
    write = op.scalar_destination(0)
    return lambda wave: write(wave, value)


def _set_register(op: Decoding) -> Step:
    register, shift, field = _hardware_field(op)
    if register == _SCHED_MODE:
        return _nothing(op)
    if register != _MODE:
        raise op.unsupported(_register_name(op))
    read, is_immediate = op.scalar(1), "imm32" in op.instruction.opcode

    def step(wave: Wave) -> None:
        value = read(wave)
        mode = op.mode & ~field | value << shift & field & ~_MODE_REPLAY
        if mode & ~_MODE_MODELLED:
            raise op.unsupported(f"the MODE bits {mode & ~_MODE_MODELLED:#x}")
        # gfx1250 takes the banks from the unshifted immediate, whichever bits it names, and clang 22 relies on
        # that. Whether it does so from a register too is not settled.
        if not is_immediate and (mode ^ value) & _MODE_BANKS:
            raise op.unsupported("the effect on the VGPR banks")
        wave.code = wave.code.with_mode(mode & ~_MODE_BANKS | value & _MODE_BANKS)

    return step


def _set_mode(field: int, bits_from: Callable[[int], int], op: Decoding) -> Step:
    mode = op.mode & ~field | bits_from(op.instruction.words[0] & 0xFF) & field

    def step(wave: Wave) -> None:
        wave.code = wave.code.with_mode(mode)

    return step


def _message(op: Decoding) -> Step:
    if "MSG_DEALLOC_VGPRS" not in op.instruction.text:
        raise op.unsupported(f"the message {op.operands[0].text}")
    return _nothing(op)


def _trap(op: Decoding) -> Step:
    def step(wave: Wave) -> None:
        raise Crash("the kernel trapped, as on a failed assertion")

    return _nothing(op) if op.operands[0].value == _DEBUG_TRAP else step


def _code_end(op: Decoding) -> Step:
    raise Crash("execution ran past the end of the code")


INSTRUCTIONS: dict[str, Builder] = {
    **{name: partial(_branch, condition) for name, condition in _CONDITIONS.items()},
    **dict.fromkeys(_WAITS, _wait),
    **dict.fromkeys(_WITHOUT_EFFECT.split(), _nothing),
    "s_get_pc_i64": partial(_jump, link=True, to=None),
    "s_set_pc_i64": partial(_jump, link=False, to=0),
    "s_swap_pc_i64": partial(_jump, link=True, to=1),
    "s_call_i64": partial(_jump, link=True, to=None),
    "s_add_pc_i64": _add_pc,
    "s_endpgm": partial(_lingering, _end, COUNTERS),
    "s_code_end": _code_end,
    "s_trap": _trap,
    "s_sendmsg": _message,
    "s_barrier_signal": _barrier_signal,
    "s_barrier_signal_isfirst": _barrier_signal_first,
    "s_barrier_wait": _barrier_wait,
    "s_getreg_b32": _get_register,
    "s_setreg_b32": _set_register,
    "s_setreg_imm32_b32": _set_register,
    "s_round_mode": partial(_set_mode, 0x0F, lambda bits: bits),
    "s_denorm_mode": partial(_set_mode, 0xF0, lambda bits: bits << 4),
    "s_set_vgpr_msb": partial(_set_mode, _MODE_BANKS, lambda bits: (bits << 2 | bits >> 6) << MODE_BANK_SHIFT),
}

"""The pipeline hazards of gfx1250, as LLVM's `GCNHazardRecognizer` and `SIInsertWaitcnts` know them."""

from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from regress.isa.counters import Counter
from regress.isa.flow.graph import Step
from regress.isa.pipeline.modes import HW_REG_SCHED_MODE
from regress.isa.pipeline.operands import (
    ALWAYS,
    always,
    as_sources,
    hardware_register_id,
    operands,
    reads,
    scalar_writes,
    touches,
    vector_reads,
    vector_writes,
    writes,
)
from regress.isa.pipeline.table import Busy, Clock, Release, Source, Use, release_all, youngest
from regress.isa.registers import EXEC, HW_REG_MODE, SCC, SGPR

_MATRIX = r"v_(wmma|swmmac)"
_PLAIN_WMMA = r"v_wmma_f\d\d_16x16x4_f"  # The f32 and f64 forms do not run in the matrix pipeline.
_XDL = rf"(?!{_PLAIN_WMMA}){_MATRIX}"
_TRANSCENDENTAL = r"v_(s_)?(exp|log|rcp|rsq|sqrt|sin|cos|tanh)_"
_DOUBLE = rf"(?!{_TRANSCENDENTAL}|{_MATRIX}|v_dual)v_\w*_f64"
_CORE = rf"(?!{_TRANSCENDENTAL}|{_XDL}|{_DOUBLE})v_"
# LLVM 22 and 23 rely on these not to overtake the core pipeline.
_COUNTED_AS_CORE = r"v_(cmp\w+|add|mul|fmac|min_num|max_num|cvt)_f64"
_LDS_COPY = r"\w+_async_(to|from)_lds|tensor_"
_VECTOR_MEMORY = r"(global|flat|scratch|t?buffer|cluster)_"
_TRANSLATED = rf"(?!{_LDS_COPY}){_VECTOR_MEMORY}(load|store|atomic)"
_SCALAR_LOAD = r"s_(buffer_)?load"

_ALU_FIELDS = {"va_vdst": (12, 15), "va_sdst": (9, 7), "vm_vsrc": (2, 7), "sa_sdst": (0, 1)}  # Shift and mask.
_STATUS_REGISTERS = (2, 4, 17, 18)  # STATUS, STATE_PRIV, EXCP_FLAG_PRIV and EXCP_FLAG_USER.
_SCRATCH_BASE_REGISTERS = {20: 1 << (SGPR + 102), 21: 1 << (SGPR + 103)}  # Each with the SGPR that it is mistaken for.


def _alu_count(step: Step, field: str) -> int | None:
    """What an `s_wait_alu` waits for in that field, if anything."""
    shift, mask = _ALU_FIELDS[field]
    count = (step.instruction.words[0] >> shift) & mask
    return None if count == mask else count


def _alu_wait(field: str) -> Release:
    return lambda step, now, busy: busy if (count := _alu_count(step, field)) is None else youngest(count, now, busy)


def _alu_drain(*fields: str) -> Release:
    return lambda step, now, busy: [] if all(_alu_count(step, field) == 0 for field in fields) else busy


def _marked(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """Sets the variant of all that is busy, to record that such an instruction has followed it."""
    return [each if each.variant else each._replace(variant=True) for each in busy]


def _counter_of(step: Step) -> Counter | None:
    return step.effects.slots[0].counter if step.effects.slots else None


def _data_wait(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """An operation that is complete has read its sources, and so have those ahead of it in its queue."""
    for counter, count in step.effects.waits.items():
        mixed = {each.since for each in busy if each.variant != counter}  # Another path has another operation there.
        younger: set[int] = set()
        left = []
        for each in reversed(busy):
            if each.variant != counter or len(younger - {each.since}) < count:
                left.append(each)
            elif each.since not in mixed:
                break
            if each.since not in mixed:
                younger.add(each.since)
        busy = left[::-1]
    return busy


# XNACK replay. An access whose translation fails is issued again, from the registers as they are by then.


def _xcnt_wait(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    return youngest(step.instruction.words[0] & 0xFFFF, now, busy)


def _completed_accesses(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """A wait for loads counts only while no store can be replayed. LLVM relies on no more than that."""
    waits = step.effects.waits
    if waits.get(Counter.STORE) == 0:
        busy = [each for each in busy if each.variant is not Counter.STORE]
    if Counter.LOAD in waits and all(each.variant is Counter.LOAD for each in busy):
        return youngest(waits[Counter.LOAD], now, busy)
    return busy


def _translated_in_order(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """A load writes its result only after the accesses before it are translated."""
    written = writes(step)
    return youngest(min((now - each.since for each in busy if each.registers & written), default=64), now, busy)


def _zero_wait(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    return busy if step.instruction.words[0] & 0xFFFF else []


def _replay_sources(step: Step) -> int:
    """No atomic may follow an access that can still be replayed, unless that is an atomic too."""
    return reads(step) | (1 << EXEC) | (0 if "_atomic" in step.instruction.opcode else ALWAYS)


_DRAINS_XCNT = (
    r"s_(c?branch|call|(set|swap|add)_pc|barrier_(signal|wait)|sendmsg|[gs]etreg|set_vgpr_msb|trap|wait_idle)"
)
_VECTOR_XCNT = Clock(
    "xcnt",
    ticks={_TRANSLATED: 1},
    limit=62,
    fix="s_wait_xcnt {count}",
    releases={
        f"{_DRAINS_XCNT}|{_SCALAR_LOAD}": release_all,
        "s_wait_xcnt": _xcnt_wait,
        "s_wait_(load|store)cnt": _completed_accesses,
        rf"(?!\w+_atomic){_TRANSLATED}": _translated_in_order,
    },
    is_counter=True,
    slow="s_wait_(load|store)cnt",
)
_SCALAR_XCNT = Clock(
    "xcnt",
    ticks={},  # Scalar loads are translated in any order.
    limit=0,
    fix="s_wait_xcnt {count}",
    releases={f"{_DRAINS_XCNT}|{_TRANSLATED}": release_all, "s_wait_(x|km)cnt": _zero_wait},
    is_counter=True,
)
_REPLAYED = "overwrites {register}, which a replay of {source} would read"

XCNT = (
    Source(
        "vector-access",
        _TRANSLATED,
        _replay_sources,
        _VECTOR_XCNT,
        uses=(
            Use(rf"(?!{_VECTOR_MEMORY}|s_wait)", writes, _REPLAYED),
            Use(f"{_VECTOR_MEMORY}atomic", always, "would run twice if {source} were replayed", subject="atomic"),
        ),
        variant=_counter_of,
    ),
    Source("scalar-load", _SCALAR_LOAD, reads, _SCALAR_XCNT, (Use("[sv]_", scalar_writes, _REPLAYED),)),
)


# Expert scheduling. Each VALU pipeline and each memory queue keeps its own order, and they share two counters.

_ANY_WORK = r"(?!s_(wait_|delay_alu|clause|set_vgpr_msb))"
_OVERWRITES_UNREAD = "overwrites {register}, which {source} may not have read yet"


def _mode_change(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """LLVM switches the mode off around each call, and takes nothing to be pending after that."""
    return [] if hardware_register_id(step) == HW_REG_SCHED_MODE else busy


def _overtaking(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """An instruction of another pipeline may complete first. It then does not count as younger."""
    if busy[-1].variant:
        return busy
    needed = touches(step)
    last = max((index for index, each in enumerate(busy) if each.variant or each.registers & needed), default=-1)
    overtaken = [each._replace(since=each.since + 1) for each in busy[last + 1 :]]
    return _marked(step, now, busy[: last + 1]) + overtaken


def _valu_pipeline(pattern: str, ordered_behind: str = "", in_order: str = "") -> Source:
    """Other pipelines overtake this one until an instruction of `ordered_behind` follows. With none, they never do.

    Instructions that match `in_order` never overtake it either.
    """
    releases = {"s_wait_alu": _alu_wait("va_vdst"), "s_wait_idle": release_all, "s_setreg": _mode_change}
    if ordered_behind:
        releases |= {ordered_behind: _marked, f"(?!{pattern}|{in_order or pattern})v_": _overtaking}
    ticks = {"v_wmma_scale": 2, "v_": 1}  # The hardware issues a WMMA's scales as an instruction of their own.
    clock = Clock("va_vdst", ticks, 14, "s_wait_alu depctr_va_vdst({count})", releases, is_counter=True, slow=_ANY_WORK)
    memory = f"{_VECTOR_MEMORY}|ds_"
    uses = (
        Use(memory, touches, "uses {register}, which {source} may not have written yet", subject="valu-result"),
        Use(memory, lambda step: as_sources(step.effects.writes), _OVERWRITES_UNREAD, subject="valu-source"),
    )
    return Source("valu", pattern, lambda step: vector_writes(step) | as_sources(step.effects.reads), clock, uses)


def _memory_queue(pattern: str) -> Source:
    clock = Clock(
        "vm_vsrc",
        ticks={pattern: 1},
        limit=6,
        fix="s_wait_alu depctr_vm_vsrc({count})",
        releases={
            "s_wait_alu": _alu_wait("vm_vsrc"),
            "s_wait_idle": release_all,
            "s_wait_": _data_wait,
            "s_setreg": _mode_change,
        },
        is_counter=True,
        slow=f"{_ANY_WORK}|s_wait_xcnt",  # A translated access may have read its sources. LLVM does not count on it.
    )
    use = Use("(?!s_)", writes, _OVERWRITES_UNREAD)
    # With `ALWAYS`, an access that reads no VGPR still has its place in the queue.
    return Source("memory-source", pattern, lambda step: vector_reads(step) | ALWAYS, clock, (use,), _counter_of)


@cache
def expert_scheduling(cautious: bool) -> tuple[Source, ...]:
    """LLVM 24 counts on a WMMA to complete before the VALU instructions after it. The `cautious` table does not."""
    return (
        _valu_pipeline(_CORE, ordered_behind=_XDL, in_order=_COUNTED_AS_CORE),
        _valu_pipeline(_DOUBLE, ordered_behind=_XDL),
        _valu_pipeline(_TRANSCENDENTAL, ordered_behind=_XDL),
        _valu_pipeline(_XDL, ordered_behind=f"{_XDL}|{_TRANSCENDENTAL}" if cautious else ""),
        _memory_queue("(global|flat|scratch|cluster)_"),
        _memory_queue("t?buffer_"),
        _memory_queue("ds_"),
    )


# Co-execution. Matrix and transcendental instructions run beside the VALU instructions that follow them.


def _wmma_slots(step: Step, a0: bool) -> int:
    """How many VALU instructions can run beside it. A0 silicon takes twice as long for some forms."""
    name, modifiers = step.instruction.opcode, step.instruction.modifiers
    if name.startswith("v_swmmac"):
        return 4 if "_iu" in name else 2
    if name.endswith("f8f6f4"):
        widths = {str(modifiers.get(f"matrix_{matrix}_fmt", "FP8"))[-1] for matrix in "ab"}
        return (8 if "8" in widths else 4) if a0 else (1 if widths == {"4"} else 4)
    if "_iu" in name:
        return 8
    return 1 if "16x16x64" in name and not a0 else 4


def _matrix_inputs(step: Step) -> int:
    """A, B and the sparse index. The hardware waits for C by itself."""
    return (operands(1, 2, 3) if step.instruction.opcode.startswith("v_swmmac") else operands(1, 2))(step)


_VALU_SLOTS = Clock(
    "VALU instructions",
    {f"v_|{_LDS_COPY}": 1},
    9,
    "v_nop",
    {"s_wait_alu": _alu_drain("va_vdst")},
    slow=f"{_XDL}|s_(set|swap)_pc",
)
_ONE_VALU_SLOT = _VALU_SLOTS._replace(limit=1)
_READS_RESULT = "reads {register}, the result of {source}"
_OVERWRITES_SOURCE = "overwrites {register}, a source of {source}"


class WmmaSlots(NamedTuple):
    asked: int
    surely_needed: int


def _asked(slots: WmmaSlots, use: Step) -> int:
    return slots.asked


@cache
def coexecution(a0: bool, cautious: bool) -> tuple[Source, ...]:
    """The `cautious` table asks for the distances of A0 silicon in any case, as LLVM 22 and 23 do."""

    def slots(step: Step) -> WmmaSlots:
        return WmmaSlots(_wmma_slots(step, a0 or cautious), _wmma_slots(step, a0))

    beside_wmma, beside_transcendental = rf"(?!{_MATRIX})v_", rf"(?!{_TRANSCENDENTAL})v_"
    return (
        Source(
            "wmma-result",
            _XDL,
            writes,
            _VALU_SLOTS,
            uses=(
                Use(beside_wmma, touches, "uses {register}, the result of {source}", _asked),
                Use(_XDL, _matrix_inputs, _READS_RESULT, lambda slots, use: slots.asked + 1),
            ),
            variant=slots,
        ),
        Source(
            "wmma-source",
            _XDL,
            vector_reads if a0 else operands(1, 2, 3),  # Only A0 silicon goes on reading the scales.
            _VALU_SLOTS,
            uses=(Use(beside_wmma, writes, _OVERWRITES_SOURCE, _asked),),
            variant=slots,
        ),
        Source("wmma-result", _XDL, writes, _ONE_VALU_SLOT, (Use(_PLAIN_WMMA, _matrix_inputs, _READS_RESULT, 1),)),
        Source("wmma-result", _PLAIN_WMMA, writes, _ONE_VALU_SLOT, (Use(_MATRIX, _matrix_inputs, _READS_RESULT, 1),)),
        Source(
            "transcendental-result",
            _TRANSCENDENTAL,
            writes,
            _ONE_VALU_SLOT,
            uses=(Use(beside_transcendental, reads, _READS_RESULT, 1),),
        ),
        Source(
            "transcendental-source",
            _TRANSCENDENTAL,
            reads,
            _ONE_VALU_SLOT,
            uses=(Use(beside_transcendental, writes, _OVERWRITES_SOURCE, 1),),
        ),
    )


# Hardware registers, and the asynchronous barrier.


def _names_register(*ids: int) -> Callable[[Step], int]:
    return lambda step: ALWAYS if hardware_register_id(step) in ids else 0


def _scratch_base_read(step: Step) -> int:
    """The SGPRs whose new values would be forwarded in place of the flat scratch base."""
    instruction = step.instruction
    if instruction.opcode == "s_getreg_b32":
        return _SCRATCH_BASE_REGISTERS.get(hardware_register_id(step), 0)
    if "src_flat_scratch_base" not in instruction.text:
        return 0
    low, high = _SCRATCH_BASE_REGISTERS.values()
    if "base_hi" in instruction.text:
        return high
    return low | high if instruction.opcode.endswith("64") else low


def _until_alu_wait(*fields: str) -> Clock:
    wait = " ".join(f"depctr_{field}(0)" for field in fields)
    releases = {"s_wait_alu": _alu_drain(*fields), "s_wait_idle": release_all}
    return Clock(" and ".join(fields), {}, 0, f"s_wait_alu {wait}", releases, is_counter=True)


_ASYNC_ARRIVE = "ds_atomic_async_barrier_arrive"
_SGPR_WRITES = _until_alu_wait("sa_sdst", "va_sdst")._replace(
    name="SGPR writes",
    ticks={rf"(?!{_SCALAR_LOAD})[sv]_": lambda step: bool(scalar_writes(step) & ~(1 << SCC))},
    limit=10,
    is_counter=False,
)

SPECIAL_INSTRUCTIONS = (
    Source(
        "vgpr-msb",
        "s_setreg",
        _names_register(HW_REG_MODE),
        Clock("instructions", ticks={"": 1}, limit=1, fix="s_nop {count}"),
        uses=(Use("s_set_vgpr_msb", always, "is dropped, as it follows the write to MODE by {source}", 1),),
    ),
    Source(
        "flat-scratch-base",
        "[sv]_",
        lambda step: step.effects.writes & (0b11 << (SGPR + 102)),
        _SGPR_WRITES,
        uses=(Use("[sv]_", _scratch_base_read, "may get {register} from {source} as the flat scratch base", 10),),
    ),
    Source(
        "status-register",
        "v_|s_(?!wait|nop|delay)",
        always,
        _until_alu_wait(*_ALU_FIELDS)._replace(name="the ALU's counters", fix="s_wait_alu 0"),
        uses=(Use("s_getreg", _names_register(*_STATUS_REGISTERS), "reads a status that {source} may still change"),),
    ),
    Source(
        "async-barrier",
        f"{_VECTOR_MEMORY}|ds_",
        always,
        _until_alu_wait("vm_vsrc"),
        uses=(Use(_ASYNC_ARRIVE, always, "is issued while {source} may still be reading its operands"),),
    ),
    Source(
        "async-barrier",
        _ASYNC_ARRIVE,
        always,
        _until_alu_wait("vm_vsrc"),
        uses=(Use("(?!s_)", always, "is issued while {source} may still be reading its operands"),),
    ),
)

"""The wait states of gfx942 and gfx950, as LLVM's `GCNHazardRecognizer` knows them."""

import re
from functools import cache, partial
from typing import NamedTuple

from regress.isa.flow.graph import Step
from regress.isa.pipeline.fixes import nop_length
from regress.isa.pipeline.operands import (
    ALWAYS,
    VECTOR,
    always,
    fixed,
    hardware_register,
    operands,
    reads,
    scalar_reads,
    scalar_writes,
    touches,
    vector_reads,
    vector_writes,
    writes,
)
from regress.isa.pipeline.table import Busy, Clock, Source, Use, release_all
from regress.isa.registers import EXEC_REGISTERS, M0, VCC, register_set

_MFMA = r"v_(mfma|smfmac)"
_VALU = rf"(?!{_MFMA})v_"
_TRANSCENDENTAL = r"v_(exp|log|rcp|rsq|sqrt|sin|cos)_"
_DPP = r"v_\w+_dpp"
_TAKES_LANE_MASK = r"v_(cndmask|addc|subb)"
_VECTOR_MEMORY = r"(global|flat|scratch|t?buffer)_"
_SCALAR_MEMORY = r"s_(buffer_|scratch_)?(load|store|atomic)"

_READS_RESULT = "reads {register}, the result of {source}"
_USES_RESULT = "uses {register}, the result of {source}"
_OVERWRITES_RESULT = "overwrites {register}, the result of {source}"
_OFTEN_LEFT_OUT = "LLVM waits here, and many of AMD's own kernels do not"
_NEEDS_EXEC = "depends on EXEC, which {source} writes"


def _wait_states(limit: int) -> Clock:
    return Clock("wait states", {"s_nop": nop_length, "": 1}, limit, "s_nop {count}", slow=f"{_MFMA}|s_barrier")


class _Mfma(NamedTuple):
    opcode: str
    passes: int
    unit: str  # "xdl", or the "f32" or "f64" part of the VALU.
    result: range
    gfx950: bool


def _mfma(step: Step, gfx950: bool) -> _Mfma:
    instruction = step.instruction
    passes, unit = _passes_and_unit(instruction.opcode, gfx950)
    formats = (instruction.modifiers.get(name, 0) for name in ("cbsz", "blgp"))
    if instruction.opcode.endswith("f8f6f4") and any(each in (0, 1) for each in formats):  # These two are 8 bits wide.
        passes *= 2
    return _Mfma(instruction.opcode, passes, unit, step.effects.operands[0], gfx950)


@cache
def _passes_and_unit(opcode: str, gfx950: bool) -> tuple[int, str]:
    unit = opcode[-3:] if opcode.endswith(("_f32", "_f64")) else "xdl"
    if unit == "f64":
        return 4 if "_4x4x" in opcode else 16 if gfx950 else 8, unit
    if "_4x4x" in opcode:
        return 2, unit
    passes = 8 if "_32x32x" in opcode else 4
    return 2 * passes if unit == "f32" or re.search(r"_\d+b_", opcode) else passes, unit


def _until_result(mfma: _Mfma, use: Step) -> int:
    """Before anything reads the result, but for an MFMA that takes it as C."""
    if mfma.unit == "xdl":
        return mfma.passes + 3 + (mfma.gfx950 and mfma.passes > 2)
    if mfma.unit == "f32":
        return mfma.passes + 2
    if use.instruction.opcode.startswith("v_"):
        return 6 if mfma.passes == 4 else mfma.passes + 3
    return 9 if mfma.passes == 4 else 18


def _until_overwrite(mfma: _Mfma, use: Step) -> int:
    return (6 if mfma.passes == 4 else 11) if mfma.unit == "f64" else _until_result(mfma, use)


def _accumulator_position(step: Step) -> int:
    return 0 if step.instruction.opcode.startswith("v_smfmac") else 3


def _accumulator(step: Step) -> int:
    return register_set(step.effects.operands[_accumulator_position(step)]) & VECTOR


def _factors(step: Step) -> int:
    """A, B, and the sparse index or the scales."""
    return (operands(1, 2, 4, 5) if _accumulator_position(step) else operands(1, 2, 3))(step)


def _until_accumulation(mfma: _Mfma, use: Step) -> int:
    """A chain of one and the same MFMA on one accumulator is forwarded. Any other overlap waits for the passes."""
    unit = _passes_and_unit(use.instruction.opcode, mfma.gfx950)[1]
    same_registers = use.effects.operands[_accumulator_position(use)] == mfma.result
    forwarded = 2 if same_registers and mfma.passes == 2 else 0
    if same_registers and use.instruction.opcode == mfma.opcode:
        return 4 if (mfma.unit, mfma.passes) == ("f64", 4) else forwarded
    if mfma.unit == "xdl":
        return mfma.passes + 1 + (mfma.gfx950 and (unit == "xdl" or mfma.passes > 2))
    if unit == "xdl":
        return forwarded
    return mfma.passes + (mfma.unit == "f64" and mfma.passes > 4)


def _dpp_other_sources(step: Step) -> int:
    """The sources that do not cross lanes, and the old result if some lanes keep it."""
    modifiers = step.instruction.modifiers
    skips_lanes = "bound_ctrl" not in modifiers and re.search("_sh[lr]:|_bcast:", step.instruction.text)
    writes_all = not skips_lanes and modifiers.get("row_mask") == modifiers.get("bank_mask") == 15
    return reads(step) if writes_all else touches(step)


def _dpp_source(step: Step) -> int:
    return operands(len(step.effects.results))(step)


def _lane_mask(step: Step) -> int:
    return register_set(step.effects.operands[-1])


def _partial_result(step: Step) -> int:
    """The result of an instruction that puts it in part of a register."""
    instruction = step.instruction
    modifiers, name = instruction.modifiers, instruction.opcode
    selects = modifiers.get("op_sel", ())
    if isinstance(selects, tuple) and selects and not name.startswith(("v_pk_", "v_fma_mix", "v_dot", "v_mfma")):
        partial_write = selects[-1] or (re.match(r"v_cvt_\w*sr_[fb][pf]8", name) and selects[2])
    else:
        partial_write = modifiers.get("dst_sel", "DWORD") != "DWORD" or name == "v_fma_mixhi_f16"
    return vector_writes(step) if partial_write or re.match(r"v_cvt_scalef32_(sr_)?pk_fp4", name) else 0


def _wide_data(step: Step) -> int:
    """The data of a store or an atomic, if it has more than 64 bits."""
    instruction, effects = step
    data = effects.operands[0 if "buffer_" in instruction.opcode else len(effects.results) + 1]
    return register_set(data) if len(data) > 2 else 0


def _store_wait_states(step: Step) -> int:
    return 1 if "buffer_" in step.instruction.opcode and step.effects.operands[-1] else 2


def _unless_same_opcode(opcode: str, use: Step) -> int:
    return 0 if use.instruction.opcode == opcode else 3


def _implicit_m0(step: Step) -> int:
    return step.effects.reads & (1 << M0) if "m0" not in step.instruction.text else 0


def _rewritten(step: Step, now: int, busy: list[Busy]) -> list[Busy]:
    """The hardware does make a scalar instruction wait, and its result takes the place of the VALU's."""
    return [each._replace(registers=each.registers & ~step.effects.writes) for each in busy]


@cache
def wait_states(gfx950: bool) -> tuple[Source, ...]:
    return (*_after_valu(), *_after_mfma(gfx950), *_AFTER_OTHERS)


def _after_valu() -> tuple[Source, ...]:
    unshuffled = "LLVM waits for every VGPR of a DPP instruction, and only the first source crosses lanes"
    vgpr_uses = (
        Use(_DPP, _dpp_source, _READS_RESULT, 2),
        Use(_DPP, _dpp_other_sources, _USES_RESULT, 2, unshuffled, "dpp-other-operand"),
        Use("v_read(first)?lane", operands(1), _READS_RESULT, 1),
        Use("v_permlane", reads, _READS_RESULT, 2),
        Use(_MFMA, reads, _READS_RESULT, lambda from_dot, use: 0 if from_dot else 2),
    )
    sgpr_uses = (
        Use(_VECTOR_MEMORY, scalar_reads, _READS_RESULT, 5),
        Use("v_(read|write)lane", operands(2), _READS_RESULT, 4),
        Use("v_div_fmas", fixed(0b11 << VCC), _READS_RESULT, 4),
        Use(_DPP, fixed(EXEC_REGISTERS), _NEEDS_EXEC, 5),
        Use(f"v_(read|readfirst|write|perm)lane|{_MFMA}", fixed(EXEC_REGISTERS), _NEEDS_EXEC, 4),
        Use(f"(?!{_TAKES_LANE_MASK}|v_cmpx)v_", scalar_reads, _READS_RESULT, 2),
        Use("v_cmpx", lambda step: scalar_reads(step) & ~EXEC_REGISTERS, _READS_RESULT, 2),
        Use(_TAKES_LANE_MASK, lambda step: scalar_reads(step) & ~_lane_mask(step), _READS_RESULT, 2),
        Use(_TAKES_LANE_MASK, _lane_mask, _READS_RESULT, 2, _OFTEN_LEFT_OUT, "lane-mask"),
    )
    dot_uses = (
        Use("v_dot", operands(1, 2), _READS_RESULT, 3),
        Use(f"{_VALU}|{_VECTOR_MEMORY}|ds_", touches, _USES_RESULT, _unless_same_opcode),
    )
    transcendental_use = Use(f"(?!{_TRANSCENDENTAL})v_", reads, _READS_RESULT, 1)
    return (
        Source("vgpr", _VALU, vector_writes, _wait_states(2), vgpr_uses, lambda step: "v_dot" in step.instruction.text),
        Source("sgpr", _VALU, scalar_writes, _wait_states(5)._replace(releases={"s_": _rewritten}), sgpr_uses),
        Source("dot", "v_dot", writes, _wait_states(3), dot_uses, lambda step: step.instruction.opcode),
        Source("transcendental", _TRANSCENDENTAL, writes, _wait_states(1), (transcendental_use,)),
        Source(
            "partial-result",
            r"v_\w+(_sdwa|16|[fb][pf][48]_\w+)",
            _partial_result,
            _wait_states(1),
            uses=(Use("v_", touches, _USES_RESULT, 1),),
        ),
    )


def _after_mfma(gfx950: bool) -> tuple[Source, ...]:
    variant = partial(_mfma, gfx950=gfx950)
    others = f"{_VALU}|{_VECTOR_MEMORY}|ds_"
    result_uses = (
        Use(others, vector_reads, _READS_RESULT, _until_result),
        Use(others, vector_writes, _OVERWRITES_RESULT, _until_overwrite),
        Use(_MFMA, _factors, _READS_RESULT, _until_result),
        Use(_MFMA, _accumulator, "accumulates into {register}, the result of {source}", _until_accumulation),
    )
    overwrite = Use(others, writes, "overwrites {register}, the C of {source}", lambda mfma, use: mfma.passes - 1)
    shared_unit = Use("v_fmac?_f64", always, "needs the unit that runs {source}", 2)
    return (
        Source("mfma-result", _MFMA, writes, _wait_states(20), result_uses, variant),
        Source("mfma-source", r"v_mfma(?!\w+_f(32|64)$)", operands(3), _wait_states(15), (overwrite,), variant),
        Source("f64-mfma", r"v_mfma_f64", always, _wait_states(2), (shared_unit,)),
    )


_AFTER_OTHERS = (
    Source(
        "store-data",
        rf"{_VECTOR_MEMORY}(store(?!_lds)|atomic)",
        _wide_data,
        _wait_states(2),
        uses=(Use("v_", writes, "overwrites {register}, the data of {source}", lambda needed, use: needed),),
        variant=_store_wait_states,
    ),
    Source(
        "hardware-register",
        "s_setreg",
        hardware_register,
        _wait_states(2),
        uses=(Use("s_[gs]etreg", hardware_register, "uses the hardware register that {source} writes", 2),),
    ),
    Source(
        "m0",
        rf"(?!{_SCALAR_MEMORY})s_",
        lambda step: step.effects.writes & (1 << M0),
        _wait_states(1),
        uses=(
            Use(r"s_(movrel|sendmsg)|ds_\w*(addtid|gws)|global_|scratch_", _implicit_m0, _READS_RESULT, 1),
            Use("buffer_", _implicit_m0, _READS_RESULT, 1, _OFTEN_LEFT_OUT, "m0-for-buffer"),
        ),
    ),
)


def _clause_sources(step: Step) -> int:
    return reads(step) | ALWAYS if step.effects.writes else 0


def _own_sources_overwritten(step: Step) -> int:
    return ALWAYS if step.effects.reads & step.effects.writes else 0


def _clause_results(step: Step) -> int:
    return writes(step) | _own_sources_overwritten(step)


def _clause(pattern: str) -> Clock:
    return Clock("", {}, 0, "s_nop 0", releases={f"(?!{pattern})": release_all}, is_counter=True)


_OVERWRITES_CLAUSE = "overwrites a register that a replay of its clause, from {source}, would read"


def _soft_clause(pattern: str) -> tuple[Source, ...]:
    """With XNACK, a run of memory instructions is replayed as a whole, so none may overwrite a source of the run."""
    store = "may change what a replay of its clause, from {source}, would load"
    joins = "shares a clause with {source}, which overwrites a register that its own replay would read"
    uses = (
        Use(pattern, _clause_results, _OVERWRITES_CLAUSE),
        Use(
            rf"(?={pattern})\w+_(store|atomic)", always, store, doubt="the addresses may differ", subject="clause-store"
        ),
    )
    return (
        Source("clause", pattern, _clause_sources, _clause(pattern), uses),
        Source("clause", pattern, _own_sources_overwritten, _clause(pattern), (Use(pattern, always, joins),)),
    )


SOFT_CLAUSES = (*_soft_clause(_VECTOR_MEMORY), *_soft_clause(_SCALAR_MEMORY))

STORE_IN_CLAUSE = Source(
    "store-source",
    f"{_VECTOR_MEMORY}(store|atomic)",
    reads,
    _clause(_VECTOR_MEMORY),
    (Use(_VECTOR_MEMORY, writes, _OVERWRITES_CLAUSE, doubt="LLVM states this rule, and does not keep it for stores"),),
)

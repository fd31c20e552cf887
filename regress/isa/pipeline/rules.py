"""The pipeline rules. Each applies one group of a target's table, and words what the engine finds."""

import re
from collections.abc import Callable, Iterable, Iterator
from weakref import WeakKeyDictionary

from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.flow.graph import Graph, Point
from regress.isa.pipeline import gfx9, gfx1250
from regress.isa.pipeline.engine import Conflict, IndexedKernel, Tracker
from regress.isa.pipeline.fixes import fix_for
from regress.isa.pipeline.modes import HW_REG_SCHED_MODE, ModeField
from regress.isa.pipeline.operands import name_of_first
from regress.isa.pipeline.table import Source
from regress.isa.registers import HW_REG_MODE
from regress.isa.rules.base import Hazard, NotChecked, Note, Rule, mention

_GFX9_TARGETS = ("gfx942", "gfx950", "gfx9-4-generic")
_REPLAY_MODE_BITS, _EXPERT_MODE_BITS, _EXPERT_MODE = range(25, 26), range(2), 2
_COMPILER_BUG = "The compiler does not look into inline assembly. In code that is all its own, this is a compiler bug."

# Says why a conflict may be harmless in this kernel: nothing if it is certain, and None if it is surely harmless.
Doubt = Callable[[Conflict], str | None]

_indexed: WeakKeyDictionary[KernelAnalysis, IndexedKernel] = WeakKeyDictionary()


def pipeline_rules() -> list[Rule]:
    return [XnackReplay(), ExpertScheduling(), Coexecution(), SpecialInstructions(), WaitStates()]


def code_of(analysis: KernelAnalysis) -> IndexedKernel:
    """The kernel's index, which the rules share."""
    if analysis not in _indexed:
        _indexed[analysis] = IndexedKernel(analysis.graph)
    return _indexed[analysis]


class _Gfx1250Rule(Rule):
    cure = _COMPILER_BUG

    def applies_to(self, instruction_set: str) -> bool:
        return instruction_set == "gfx1250"


class XnackReplay(Rule):
    name = "xnack-replay"
    summary = "a memory instruction cannot be replayed safely after a page fault"
    cure = _COMPILER_BUG

    def applies_to(self, instruction_set: str) -> bool:
        return instruction_set in ("gfx1250", *_GFX9_TARGETS)

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        code = code_of(analysis)
        if analysis.instruction_set == "gfx1250":
            mode = ModeField(code, HW_REG_MODE, _REPLAY_MODE_BITS)
            doubt = "the kernel may not have set MODE's replay bit, without which the hardware may wait by itself"
            yield from hazards(code, gfx1250.XCNT, lambda conflict: "" if mode.at(conflict.at) == {1} else doubt)
        elif "xnack+" in analysis.features:
            yield from hazards(code, (*gfx9.SOFT_CLAUSES, gfx9.STORE_IN_CLAUSE))
        elif "xnack-" not in analysis.features:
            yield from hazards(code, gfx9.SOFT_CLAUSES, lambda conflict: "the kernel may only ever run with XNACK off")


class ExpertScheduling(_Gfx1250Rule):
    name = "expert-scheduling-wait"
    summary = "an s_wait_alu is missing in expert scheduling mode"

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        code = code_of(analysis)
        mode = ModeField(code, HW_REG_SCHED_MODE, _EXPERT_MODE_BITS)

        def doubt(conflict: Conflict) -> str | None:
            values = mode.at(conflict.at)
            if values == {0}:
                return None
            return "" if values == {_EXPERT_MODE} else "the scheduling mode may not be 2 here"

        if mode.is_written:
            yield from hazards(code, gfx1250.expert_scheduling(_is_from_older_llvm(analysis)), doubt)


class Coexecution(_Gfx1250Rule):
    name = "valu-coexecution"
    summary = "a VALU instruction depends on a WMMA or transcendental instruction that is still running"

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        def doubt(conflict: Conflict) -> str:
            slots = conflict.variant
            if isinstance(slots, gfx1250.WmmaSlots) and conflict.shortfall <= slots.asked - slots.surely_needed:
                return "this WMMA is quicker on silicon after A0, where the distance is enough"
            return ""

        table = gfx1250.coexecution(a0=analysis.arch != "gfx1250", cautious=_is_from_older_llvm(analysis))
        return hazards(code_of(analysis), table, doubt)


class SpecialInstructions(_Gfx1250Rule):
    name = "special-instruction-wait"
    summary = "a hardware register or an asynchronous barrier is used without the wait that it needs"

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard | Note]:
        yield from hazards(code_of(analysis), gfx1250.SPECIAL_INSTRUCTIONS)
        if not _has_entry_prologue(analysis.graph):
            yield Note(
                "A gfx1250 kernel should begin with a vector-memory instruction outside a clause, and a v_nop. "
                "Clang 23 emits them, and clang 22 does not."
            )


class WaitStates(Rule):
    name = "wait-states"
    summary = "too few wait states separate two instructions"
    cure = _COMPILER_BUG

    def applies_to(self, instruction_set: str) -> bool:
        return instruction_set != "gfx1250"

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard | NotChecked]:
        if analysis.instruction_set in _GFX9_TARGETS:
            yield from hazards(code_of(analysis), gfx9.wait_states(gfx950=analysis.instruction_set == "gfx950"))
        else:
            yield NotChecked(f"pipeline hazards on {analysis.instruction_set}")


def _is_from_older_llvm(analysis: KernelAnalysis) -> bool:
    """LLVM 24 and AMD's own LLVM leave out waits that LLVM 22 and 23 put in. Code is held to its compiler's model."""
    tools = " ".join(analysis.tools)
    return "AMD" not in tools and all(int(major) < 24 for major in re.findall(r"\b(\d+)\.\d+\.\d", tools))


def _has_entry_prologue(graph: Graph) -> bool:
    """The `v_nop` may come on either side, and scalar instructions may set up the address."""
    names = [step.instruction.opcode for step in graph.blocks[0].steps[:8]]
    first, second, *_ = [name for name in names if not name.startswith(("s_mov", "s_setreg"))] + ["", ""]
    return "v_nop" in (first, second) and any(name.startswith("global_") for name in (first, second))


def hazards(code: IndexedKernel, sources: Iterable[Source], doubt: Doubt = lambda conflict: "") -> Iterator[Hazard]:
    """Of the conflicts at one instruction that take the same kind of fix, only the one with the strongest."""
    strongest: dict[tuple[Point, str, bool], tuple[Conflict, Tracker, str]] = {}
    for source in sources:
        tracker = Tracker(code, source)
        for conflict in tracker.conflicts:
            if (reason := doubt(conflict)) is None:
                continue
            reason = conflict.use.doubt or reason
            place = conflict.at, source.clock.fix, bool(reason)
            if place not in strongest or conflict.shortfall > strongest[place][0].shortfall:
                strongest[place] = conflict, tracker, reason
    return (_hazard(*found) for found in strongest.values())


def _hazard(conflict: Conflict, tracker: Tracker, doubt: str) -> Hazard:
    graph, source, use = tracker.graph, tracker.source, conflict.use
    at, trace = graph[conflict.at].instruction, tracker.trace(conflict)
    origin = [graph[trace.origin].instruction] if trace.origin else []
    action = use.action.format(
        register=name_of_first(conflict.registers), source=mention(origin[0]) if origin else "an earlier instruction"
    )
    if not source.clock.is_counter:
        action += f" ({source.clock.name} between them: {conflict.age}, where it takes {conflict.needed})"
    if not doubt and trace.passes_slow_instruction:
        doubt = "the instructions between the two may take long enough"
    elif not doubt and not trace.on_every_path:
        doubt = "only some of the paths to it have the hazard"
    subject = use.subject or source.subject
    return Hazard(
        at,
        f"{at.opcode} {action}",
        certain=not doubt,
        involved=tuple(origin),
        subject=f"{subject}:unproved" if doubt else subject,
        fix=fix_for(graph, conflict, source.clock),
        path=(*origin, *graph.branches_taken(trace.route)),
        doubt=doubt,
        cause=f"{use.action} {doubt}",
    )

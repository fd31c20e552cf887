"""LDS accesses that are still in flight when another access to the same bytes can begin."""

from collections import defaultdict
from collections.abc import Iterator

from regress.isa.addresses.lds_conflicts import Conflict, Grade, Kind
from regress.isa.checks.analysis import KernelAnalysis
from regress.isa.counters import Counter
from regress.isa.rules.base import Hazard, Rule, mention


def _at_barriers(analysis: KernelAnalysis, kind: Kind, noun: str, clash: str) -> Iterator[Hazard]:
    groups: dict[tuple[int, Counter], list[Conflict]] = defaultdict(list)
    for conflict in analysis.lds_conflicts:
        if conflict.kind == kind:
            groups[conflict.at.address, conflict.slot.counter].append(conflict)
    for (_, counter), conflicts in groups.items():
        worst = max(conflicts, key=lambda conflict: conflict.grade)
        certain = worst.grade is Grade.CERTAIN
        count = len({conflict.younger for conflict in conflicts}) if worst.slot.stream else len(conflicts)
        what = f"1 LDS {noun}" if count == 1 else f"{count} LDS {noun}s"
        message = (
            f"{what} may be pending on {counter} at the barrier's signal ({mention(worst.pending)}"
            f"{' and others' if len(conflicts) > 1 else ''}), and after the barrier another wave "
            f"{f'{clash}s the same bytes' if certain else f'may {clash} them'} ({mention(worst.other)})"
        )
        involved = (worst.pending, worst.other, *(conflict.pending for conflict in conflicts))
        yield Hazard(worst.at, message, certain, involved, subject=counter)


class LdsReadAtBarrier(Rule):
    name = "lds-read-at-barrier"
    summary = "LDS reads may be pending at a barrier, and a write can follow it"
    cure = (
        "Drain the reads before the barrier's signal, with `s_wait_dscnt 0` (`s_waitcnt lgkmcnt(0)` on gfx9) or "
        "__syncthreads(). A wait between the signal and the barrier's wait is too late."
    )

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        return _at_barriers(analysis, "read at barrier", "read", "overwrite")


class LdsWriteAtBarrier(Rule):
    name = "lds-write-at-barrier"
    summary = "LDS writes may be pending at a barrier, and a read can follow it"
    cure = (
        "Wait on that counter before the barrier's signal; no fence waits for async or tensor copies. If the "
        "writes go to another buffer on purpose, give the kernel launch bounds (or check it with --block), "
        "or waive the finding."
    )

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        return _at_barriers(analysis, "write at barrier", "write", "read")


class LdsUseBeforeWait(Rule):
    name = "lds-use-before-wait"
    summary = "a wave's copy and its own LDS access are not ordered"
    cure = "Wait on the first one's counter between the two. The compiler adds no wait for async or tensor copies."

    def check(self, analysis: KernelAnalysis) -> Iterator[Hazard]:
        conflicts = analysis.lds_conflicts
        at_barriers = {conflict.pending.address for conflict in conflicts if conflict.kind != "own wave"}
        groups: dict[int, list[Conflict]] = defaultdict(list)
        for conflict in conflicts:
            # The wait that a barrier lacks cures this too, and one bug should have one name.
            if conflict.kind == "own wave" and conflict.pending.address not in at_barriers:
                groups[conflict.pending.address].append(conflict)
        for group in groups.values():
            worst = max(group, key=lambda conflict: conflict.grade)
            certain = worst.grade is Grade.CERTAIN
            message = (
                f"{worst.at.opcode} {'touches' if certain else 'may touch'} the same bytes as the wave's own "
                f"{mention(worst.pending)}, which may be pending on {worst.slot.counter}"
            )
            yield Hazard(worst.at, message, certain, (worst.pending,), subject=worst.slot.counter)

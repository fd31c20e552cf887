"""One kernel as the rules see it. Public: plugins get a `KernelAnalysis`."""

from collections.abc import Callable
from functools import cached_property

from regress.isa.addresses.lds_conflicts import Conflict, lds_conflicts
from regress.isa.code_object import KernelCode
from regress.isa.counters import has_counter_table
from regress.isa.effects import Effects
from regress.isa.flow.control_flow import Program
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.pending import Pending
from regress.targets import instruction_set_of


class KernelAnalysis:
    """Public: `arch`, `instruction_set`, `kernel`, `instructions`, `graph` and `pending`."""

    def __init__(self, program: Program, kernel: KernelCode) -> None:
        self.arch = program.code.arch
        self.instruction_set = instruction_set_of(self.arch)  # The name to look up tables by.
        self.kernel = kernel
        self.graph, self.instructions, self._gaps = program.flow(kernel)

    def pending(self, follow: Callable[[Effects], bool] = lambda effects: True) -> Pending:
        """Which of the memory operations that `follow` picks may be in flight, at any point of the graph."""
        return Pending(self.graph, follow)

    @cached_property
    def unknowns(self) -> list[str]:
        """Why the absence of findings would prove nothing."""
        if not has_counter_table(self.arch):
            return [f"the wait counters of {self.arch} are not modelled; those of gfx9 and gfx12 are"]
        reasons = self._gaps[:3]
        if (undecoded := sum(each.undecoded for each in self.instructions)) > 1 and reasons:
            reasons.append(f"{undecoded:,} words in all are not decoded; a newer toolchain may know them")
        arrival = next((each for each in self.instructions if "barrier_arrive" in each.opcode), None)
        if arrival:
            reasons.append(
                f"it synchronises through a barrier object in LDS ({arrival.opcode} at {arrival.address:#x})"
            )
        return reasons

    @cached_property
    def masks(self) -> ExecMasks:
        return ExecMasks(self.graph, self.kernel.wave_size)

    @cached_property
    def lds_conflicts(self) -> list[Conflict]:
        return lds_conflicts(self.graph, self.masks, self.kernel)

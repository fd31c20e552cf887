"""One kernel as the rules see it. Public: plugins get a `KernelAnalysis`."""

from __future__ import annotations

from collections.abc import Callable
from functools import cached_property
from typing import TYPE_CHECKING

from regress.isa.addresses.screening import needs_addresses
from regress.isa.code_object import KernelCode
from regress.isa.counters import has_counter_table
from regress.isa.disassembly import Instruction
from regress.isa.effects import Effects
from regress.isa.flow.control_flow import Program
from regress.isa.flow.divergence import Divergence
from regress.isa.flow.exec_mask import ExecMasks
from regress.isa.flow.graph import Graph
from regress.isa.flow.pending import Pending
from regress.isa.flow.spills import with_spills_as_moves
from regress.targets import instruction_set_of

if TYPE_CHECKING:
    from regress.isa.addresses.paths import AddressContext, Paths
    from regress.isa.addresses.races import Races


class KernelAnalysis:
    """Public: `arch`, `instruction_set`, `kernel`, `instructions`, `graph` and `pending`."""

    def __init__(self, program: Program, kernel: KernelCode) -> None:
        self.arch = program.code.arch
        self.instruction_set = instruction_set_of(self.arch)  # The name to look up tables by.
        self.features = program.code.features  # Such as "xnack+". One that is not listed may be on or off.
        self.tools = program.code.tools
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
        if self._arrival:
            place = f"{self._arrival.opcode} at {self._arrival.address:#x}"
            reasons.append(f"it synchronises through a barrier object in LDS ({place})")
        return reasons

    @cached_property
    def _arrival(self) -> Instruction | None:
        return next((each for each in self.instructions if "barrier_arrive" in each.opcode), None)

    @property
    def has_barrier_object(self) -> bool:
        return self._arrival is not None or bool(self.lds_races and self.lds_races.accesses.has_barrier_object)

    @cached_property
    def masks(self) -> ExecMasks:
        return ExecMasks(self.graph, self.kernel.wave_size)

    @cached_property
    def _unspilled(self) -> Graph:
        return with_spills_as_moves(self.graph)

    @cached_property
    def divergence(self) -> Divergence:
        return Divergence(self._unspilled, self.masks)

    # The rest brings in NumPy, which a kernel without LDS or divergent matrix instructions does without.

    @cached_property
    def addresses(self) -> AddressContext:
        from regress.isa.addresses.paths import AddressContext

        return AddressContext(self._unspilled, self.masks, self.kernel, self.divergence)

    @cached_property
    def joined_paths(self) -> Paths:
        from regress.isa.addresses.paths import Paths

        return Paths(self.addresses)

    @cached_property
    def lds_races(self) -> Races | None:
        """None where no address is needed to see that there are none."""
        if self._arrival or not needs_addresses(self.graph, self.kernel, lambda: self.divergence):
            return None
        from regress.isa.addresses.races import find_races

        return find_races(self.addresses, self.joined_paths)

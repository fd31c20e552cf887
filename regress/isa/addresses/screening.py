"""A quick look for LDS accesses that could race if their addresses were equal. Many kernels have none."""

from collections.abc import Callable
from itertools import chain

from regress.isa.code_object import KernelCode
from regress.isa.effects import Lds
from regress.isa.flow.divergence import Divergence
from regress.isa.flow.graph import Graph, solve
from regress.isa.flow.pending import Pending

_UNORDERED_READ, _UNORDERED_WRITE = 1, 2
_SIGNALLED_SHIFT = 2  # A barrier signal moves both flags up by this many bits, and the next wait clears them.


def needs_addresses(graph: Graph, kernel: KernelCode, divergence: Callable[[], Divergence]) -> bool:
    uses = {effects.lds for _, effects in chain(*graph.memory_steps)}
    if not any(Lds.WRITE in use for use in uses):
        return False
    if any(Lds.COPY in use for use in uses):
        return True
    signals = [number for number, block in enumerate(graph.blocks) if block.last.effects.signals]
    pending = Pending(graph, lambda effects: bool(effects.lds))
    if any(any(queue) for number in signals for queue in pending.queues_at(graph.end_of(number)).values()):
        return True
    if kernel.max_block <= kernel.wave_size:
        return False
    if _has_write_beside_another_access(graph):
        return True
    # Waves on different branches run their accesses side by side.
    return any(effects.lds for number in divergence().controlled for _, effects in graph.memory_steps[number])


def _has_write_beside_another_access(graph: Graph) -> bool:
    found = False

    def leave(number: int, state: int) -> dict[int, int]:
        nonlocal found
        for _, effects in graph.memory_steps[number]:
            if effects.lds:
                writes = Lds.WRITE in effects.lds
                found |= bool(state if writes else (state | (state >> _SIGNALLED_SHIFT)) & _UNORDERED_WRITE)
                state |= _UNORDERED_WRITE if writes else _UNORDERED_READ
        block = graph.blocks[number]
        if block.last.effects.signals:
            state = ((state | (state >> _SIGNALLED_SHIFT)) & (_UNORDERED_READ | _UNORDERED_WRITE)) << _SIGNALLED_SHIFT
        if block.last.effects.awaits:
            state &= _UNORDERED_READ | _UNORDERED_WRITE
        return {} if found else dict.fromkeys(block.successors, state)

    solve(0, leave, int.__or__)
    return found

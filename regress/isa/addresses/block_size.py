"""The largest workgroup that a kernel without launch bounds can have, judged by its stores to LDS."""

import numpy as np

from regress.isa.addresses import ranges as r
from regress.isa.addresses.footprints import Workgroup, layout_of, workgroup_of
from regress.isa.addresses.paths import AddressContext, Paths, StateBeforeAccess
from regress.isa.effects import Lds
from regress.isa.flow.graph import Step


def largest_block(code: AddressContext, paths: Paths) -> int:
    """In whole waves. Any further wave would surely store outside the kernel's LDS."""
    kernel, group = code.kernel, workgroup_of(code.kernel)
    items = kernel.max_block
    for copy in paths.copies:
        for position, moment in copy.moments.items():
            step = code.graph[copy.block, position]
            if step.effects.lds == Lds.WRITE and moment.anywhere.exact:
                items = min(items, _first_outside(step, moment, group, kernel.lds_bytes) or items)
    return -(-items // kernel.wave_size) * kernel.wave_size


def _first_outside(step: Step, moment: StateBeforeAccess, group: Workgroup, lds_bytes: int) -> int | None:
    """The first work-item that overruns the static LDS. A store that starts outside it is to dynamic LDS."""
    offset, touched, _ = layout_of(step.instruction)
    grid = group.waves, group.wave_size
    starts = np.broadcast_to(moment.anywhere.low.astype(np.uint32).view(np.int32), grid).ravel() + np.int64(offset)
    items = np.flatnonzero(np.broadcast_to(r.minimum(moment.active, moment.waves).low, grid))
    is_outside = (starts[items] < 0) | (starts[items] + touched.bit_length() > lds_bytes)
    return int(items[is_outside][0]) if is_outside.any() and not is_outside[0] else None

"""Memory operations between their issue and the wait that covers them.

An operation captures its addresses, its data and EXEC at issue, and *lands* (takes effect) at one later
moment: when the schedule says, or when a wait needs it, whichever is first. It holds its slot in a counter
until a wait, or a full counter, *retires* it. Counters report completion in order, but that does not order
the landings.
"""

from collections import deque
from collections.abc import Callable
from heapq import heappop, heappush

from regress.isa.counters import LIMITS, Counter, Slot
from regress.sim.decoding import Decoding
from regress.sim.memory import Access
from regress.sim.wave import Wave, Workgroup

Effect = Callable[[], object]

# What orders two operations of one wave that take the same path. Nothing orders two paths.
_IN_ORDER = {Counter.DS: "ds", Counter.TENSOR: "tensor"}
_BY_ADDRESS = "ordinary"  # Program order, between accesses that overlap and of which one writes.
_UNORDERED = "async"
_PATHS = dict.fromkeys(Counter, _BY_ADDRESS) | _IN_ORDER | {Counter.ASYNC: _UNORDERED}
_MIXED_COUNTERS = (Counter.KM, Counter.ASYNC)  # Those that do not complete in the order of issue.


class Operation:
    __slots__ = ("accesses", "barriers_passed", "due", "effect", "number", "op", "path", "retired", "slot", "wave")

    def __init__(
        self, wave: Wave, op: Decoding, slot: Slot, effect: Effect | None, accesses: tuple[Access, ...]
    ) -> None:
        self.wave = wave
        self.op = op
        self.slot = slot
        self.path = _PATHS[slot.counter]
        self.effect = effect  # None once it has landed.
        self.accesses = accesses
        self.due = 0.0  # By its workgroup's clock.
        self.number = wave.group.issued
        self.barriers_passed = wave.barriers_passed
        # How many barriers its wave had signalled, and how many operations its workgroup had issued.
        self.retired: tuple[int, int] | None = None


def issue(wave: Wave, op: Decoding, effect: Effect | None, *accesses: Access, slot: Slot | None = None) -> None:
    """Takes a slot in the instruction's counter, and has `effect` called at some moment before it is retired.

    `accesses` are all that the effect reads and writes. They order it, and name it in a clash.
    """
    slot = slot or op.slots[0]
    counter = slot.counter
    queue = wave.counters[counter]
    if len(queue) == LIMITS[counter]:
        retire(wave, counter, len(queue) - 1)
    group = wave.group
    wave.last_issued = group.issued = group.issued + 1
    operation = Operation(wave, op, slot, effect, accesses)
    queue.append(operation)
    if effect is None:
        return
    wave.in_flight.setdefault(operation.path, {})[operation] = None
    if latency := group.schedule.latency(counter):
        operation.due = group.clock + latency
        heappush(group.due, (operation.due, operation.number, operation))
    else:
        _land(operation)


def land_due(group: Workgroup) -> None:
    due = group.due
    while due and (due[0][0] <= group.clock or due[0][2].effect is None):
        _land(heappop(due)[2])


def must_wait(wave: Wave, counter: Counter, remaining: int) -> bool:
    """Whether a wait for `remaining` could find something still pending."""
    queue = wave.counters[counter]
    return len(queue) > remaining and bool(wave.in_flight.get(_PATHS[counter]))


def overtake_oldest(wave: Wave, counters: tuple[Counter, ...]) -> bool:
    """Whether the wave has gone on past a pending operation. Those that are due before that one then land."""
    pending = [operation for counter in counters for operation in wave.counters[counter] if operation.effect]
    oldest = min(pending, key=lambda operation: operation.number, default=None)
    if oldest is None or oldest.number == wave.last_issued:
        return False
    for operation in pending:
        if operation.due < oldest.due:
            _land(operation)
    return True


def retire(wave: Wave, counter: Counter, remaining: int) -> None:
    """Completes operations until only `remaining` hold a slot."""
    queue = wave.counters[counter]
    completed = []
    while len(queue) > remaining:
        if remaining and counter in _MIXED_COUNTERS:
            completed.append(_next_to_complete(wave, queue))
            queue.remove(completed[-1])
        else:
            completed.append(queue.popleft())
    if counter is Counter.ASYNC:  # Copies that one wait covers may still write in any order.
        completed.sort(key=lambda operation: operation.due)
    for operation in completed:
        _land(operation)
        operation.retired = wave.signals, wave.group.issued


def land_all(wave: Wave) -> None:
    for operations in wave.in_flight.values():
        for operation in list(operations):
            _land(operation)


def _next_to_complete(wave: Wave, queue: deque[Operation]) -> Operation:
    """The oldest of any one stream. Those that have landed come first, so the wait proves the least."""
    oldest: dict[object, Operation] = {}
    for operation in queue:
        oldest.setdefault(operation.slot.stream or operation, operation)
    choices = [operation for operation in oldest.values() if operation.effect is None] or [*oldest.values()]
    return choices[wave.group.schedule.below(len(choices))]


def _land(operation: Operation) -> None:
    effect = operation.effect
    if effect is None:
        return
    wave = operation.wave
    in_flight = wave.in_flight[operation.path]
    if operation.path != _UNORDERED and next(iter(in_flight)) is not operation:
        for earlier in list(in_flight):
            if earlier is operation:
                break
            if operation.path != _BY_ADDRESS or _conflict(earlier, operation):
                _land(earlier)
    del in_flight[operation]
    effect()
    if wave.group.clashes:
        wave.group.clashes.landed(operation)
    operation.effect = None
    operation.accesses = ()


def _conflict(first: Operation, second: Operation) -> bool:
    for one in first.accesses:
        for other in second.accesses:
            if (one.writes or other.writes) and one.overlaps(other):
                return True
    return False

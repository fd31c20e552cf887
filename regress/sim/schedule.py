"""Every choice that the ISA leaves open, drawn from one seed.

A seed first draws a temperament: how long the operations of each counter stay pending, how long a wave runs
before another gets a turn, and whether some waves lag. Races need opposite extremes (a late read and an early
write, or the reverse), so no single temperament would find them all. Nothing here sees an address or a value.
"""

from random import Random

from regress.isa.counters import Counter

COUNTERS = (Counter.LOAD, Counter.STORE, Counter.DS, Counter.KM, Counter.ASYNC, Counter.TENSOR)

# In instructions of the operation's workgroup. The longest outlasts nearly any wait, and is still finite, so
# that a store which nobody waits for reaches a wave that spins on it.
_LATENCIES = (0, 0, 8, 64, 20_000, 20_000)
_TURNS = (6, 24, 100, 2_000)  # The most instructions in one turn of a wave.
_STALL_CHANCES = (0.1, 0.5, 1.0)  # That a wait for something pending lets other waves run first.
_LAGGING_SHARES = (0.0, 0.25)
LAGGING_PACE = 0.05  # The share of its turns that a lagging wave takes.


class Schedule:
    def __init__(self, seed: int) -> None:
        # Only `random()` is used: Python promises its sequence, so a stored seed replays on any version.
        self.random = Random(seed).random
        self._latencies = {counter: self._choose(_LATENCIES) for counter in COUNTERS}
        self._turn = self._choose(_TURNS)
        self._stall_chance = self._choose(_STALL_CHANCES)
        self._lagging_share = self._choose(_LAGGING_SHARES)
        # Unwritten registers and LDS: a NaN in every float format, and another one for each seed.
        self.garbage = 0x7FF8_7FC0 | self.below(8) << 16 | self.below(64)

    def below(self, limit: int) -> int:
        return int(self.random() * limit)

    def latency(self, counter: Counter) -> float:
        return self._latencies[counter] * self.random()

    def turn(self) -> int:
        return 1 + int(self.random() * self._turn)

    def stalls(self) -> bool:
        return self.random() < self._stall_chance

    def pace(self) -> float:
        return LAGGING_PACE if self.random() < self._lagging_share else 1.0

    def _choose(self, choices: tuple[float, ...]) -> float:
        return choices[self.below(len(choices))]

"""An attempt's seed depends only on the run's seed, the job and the attempt's number, whatever -j and -k are."""

from functools import lru_cache

from regress.model import JobKey, digest_of

SEED_BITS = 31  # Fits a shell's arithmetic and C's srand().
_MASK = (1 << SEED_BITS) - 1


def seed_of(run_seed: int, job: JobKey, number: int) -> int:
    """Every step of this mixing is invertible, so one job never has the same seed twice."""
    value = (_offset(run_seed, job) + number) & _MASK
    for multiplier in (0x2C1B3C6D, 0x297A2D39, 0x45D9F3B):
        value = ((value ^ (value >> 15)) * multiplier) & _MASK
    return value ^ (value >> 16)


@lru_cache(maxsize=4096)
def _offset(run_seed: int, job: JobKey) -> int:
    return int(digest_of([run_seed, job])[:8], 16)

"""What loop_carried_fence.hip should compute."""

import numpy as np


def expected(values, rounds):
    return {"sums": np.roll(values & 0xFFFF, -1) * rounds + sum(range(rounds))}

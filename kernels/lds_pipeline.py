"""What lds_pipeline.hip should compute."""

import numpy as np

THREADS = 128


def expected(tiles_in, count):
    tiles = tiles_in.reshape(-1, count, THREADS, 4) & 0xFFFF
    sums = np.roll(tiles.sum(axis=1), -1, axis=1)
    return {"sums": sums.astype(np.float32).ravel()}

"""The LDS race between threads, with no GPU: a double-buffered pipeline with one barrier left out.

python3 thread_race.py THREADS TILES LATENCY_US MENDED
"""

import sys
import threading
import time

TILE_SIZE = 256

threads, tiles, latency_us, mended = map(int, sys.argv[1:])
buffers = [[0] * TILE_SIZE, [0] * TILE_SIZE]
barrier = threading.Barrier(threads)
sums = [0] * threads


def work(thread: int) -> None:
    for tile in range(tiles):
        if mended:
            barrier.wait()  # Every thread has finished reading the buffer that is filled next.
        time.sleep(latency_us / 1e6)  # The copy is under way. A slow one hides the race.
        for index in range(thread, TILE_SIZE, threads):
            buffers[(tile + 1) % 2][index] = tile + 1
        barrier.wait()
        for value in buffers[tile % 2]:
            sums[thread] += value


workers = [threading.Thread(target=work, args=(thread,)) for thread in range(threads)]
for worker in workers:
    worker.start()
for worker in workers:
    worker.join()

expected = TILE_SIZE * sum(range(tiles))
if any(total != expected for total in sums):
    sys.exit(f"Error: wrong sums: {sums}, expected {expected}")

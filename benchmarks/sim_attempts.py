"""Times whole attempts of the everyday kernels in whichever checkout it is run from, for `benchmarks.sim_speed`.

For each line "KERNEL SCALE SEEDS" on its input it prints the CPU seconds of one attempt. It uses only what the
test harness of version 0.1 has too.
"""

import sys
import time

from tests.sim import everyday, harness

if __name__ == "__main__":
    for line in sys.stdin:
        name, scale, seeds = line.split()
        program, work = everyday.launch(name, scale=int(scale))
        harness.results(program, work, 1)  # Decodes the kernel.
        started = time.process_time()
        assert harness.failures(program, work, int(seeds)) == []
        print((time.process_time() - started) / int(seeds), flush=True)

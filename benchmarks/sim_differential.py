"""Random kernels, compiled for the host and for gfx1250: does the simulator give the host's bits?

python -m benchmarks.sim_differential [--kernels 1000] [--first 0]

The batches take turns with clang 22 and 23 at -O0 to -O3. The host's compiler is `c++`. Progress goes to stderr.
"""

import argparse
import sys
from collections import Counter
from itertools import cycle, product

from regress.toolchains.compiling import BuildError
from tests.sim.random_kernels import compare

BATCH = 25  # Kernels in one call of each compiler.
LEVELS = (3, 0, 2, 1, 3, 2, 1, 3)  # -O0 gives five times the code and the fewest opcodes, so it gets one turn in eight.


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--kernels", type=int, default=1000)
    parser.add_argument("--first", type=int, default=0, help="the first kernel's seed")
    options = parser.parse_args()
    seeds = range(options.first, options.first + options.kernels)
    outcomes, opcodes = Counter(), set()
    for start, (level, version) in zip(range(0, len(seeds), BATCH), cycle(product(LEVELS, (22, 23)))):
        try:
            results, program = compare(seeds[start : start + BATCH], version, level)
        except BuildError as error:
            print(f"the batch from kernel {seeds[start]} crashes clang {version} -O{level}: {error}", flush=True)
            continue
        opcodes |= {instruction.opcode for instruction in program.instructions.values()}
        for seed, result in results.items():
            outcomes[result.outcome] += 1
            if result.outcome != "pass":
                summary = "\n    ".join(result.message.splitlines()[:3])
                print(f"kernel {seed}, clang {version} -O{level}: {result.outcome}: {summary}", flush=True)
        print(f"{outcomes['pass']:,} of {outcomes.total():,} agree so far", file=sys.stderr)
    print(f"agree bit for bit: {outcomes['pass']:,} of {outcomes.total():,} that compile (target: all)")
    print(f"unsupported: {outcomes['error']} (target: 0)")
    print(f"different opcodes in them: {len(opcodes)}")
    return outcomes["pass"] != outcomes.total()


if __name__ == "__main__":
    sys.exit(main())

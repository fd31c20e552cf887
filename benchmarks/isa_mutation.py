"""Every wait of the shipped kernels, removed or weakened: is each mutant that the simulator shows wrong flagged?

python -m benchmarks.isa_mutation [--seeds N] [-k EXPR]
"""

import argparse
import sys
from collections import Counter

from regress.toolchains.resolve import resolve_toolchain
from tests.isa.mutation import mutants, right_launches


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=20)
    parser.add_argument("-k", dest="select")
    options = parser.parse_args()
    missed = 0
    for spec in ("llvm@22", "llvm@23"):
        toolchain, counts = resolve_toolchain(spec), Counter()
        cases = right_launches(options.select)
        for case in cases:
            for mutant in mutants(case, toolchain, options.seeds, simulate_flagged=True):
                counts[mutant.wrong, mutant.flagged] += 1
                if mutant.wrong and not mutant.flagged:
                    print(f"missed: {case.id}: {mutant.change}")
        wrong = counts[True, True] + counts[True, False]
        print(
            f"{spec}: {len(cases)} kernels, {counts.total()} mutants; {wrong} wrong within {options.seeds} seeds, "
            f"of which {counts[True, True]} flagged (target: all); {counts[False, True]} more flagged, "
            f"{counts[False, False]} neither"
        )
        missed += counts[True, False]
    return int(missed > 0)


if __name__ == "__main__":
    sys.exit(main())

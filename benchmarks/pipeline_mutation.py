"""The pipeline rules against the compiler: is its code clean, and is it flagged with one spacer or wait less?

    python -m benchmarks.pipeline_mutation [--random N] [--mutants N] [CODE_OBJECT...]

The corpus is the simulator's random kernels and tests/isa/pipeline/matrix_kernels.hip, built by clang 22 and 23 for
each target, and the code objects given, such as those of benchmarks/triton_kernels.py. Each kernel gives a seeded
sample of its mutants. A mutant counts even where the compiler's wait was not needed, and none can be flagged.
"""

import argparse
import random
import sys
import tempfile
from collections import Counter
from itertools import product
from pathlib import Path

from benchmarks.pipeline_survivors import reason
from regress.cache import read_blob
from regress.isa.checks.analysis import KernelAnalysis
from regress.model import Kernel
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.resolve import resolve_toolchain
from tests.isa.assembly import program_of
from tests.isa.pipeline import mutation
from tests.sim.random_kernels import PRELUDE, kernel_source

TARGETS = (("gfx1250", ()), ("gfx1250", mutation.EXPERT_MODE), ("gfx942", ()), ("gfx950", ()))
TARGET_SHARE = 0.9


def corpus(random_kernels, files):
    """Each code object, with a label and its clang's version."""
    for number, (version, (arch, flags)) in enumerate(product((22, 23), TARGETS)):
        toolchain = resolve_toolchain(f"llvm@{version}")
        seeds = range(number * random_kernels, (number + 1) * random_kernels)
        with tempfile.TemporaryDirectory() as folder:
            source = Path(folder, "random.hip")
            source.write_text(PRELUDE + "".join(map(kernel_source, seeds)))
            for path in (source, mutation.MATRIX_KERNELS):
                data = read_blob(build_artifact(Kernel(str(path), ("-O2", "-w", *flags)), arch, toolchain).digest)
                label = f"clang {version}, {arch}{', expert mode' if flags else ''}"
                yield label, version, program_of(data, toolchain.objdump)
    for path in files:
        program = program_of(path.read_bytes(), resolve_toolchain("llvm@22").objdump)
        yield f"given, {program.code.arch}", None, program


def print_shares(tried, flagged):
    for key in sorted(tried):
        print(f"  {key:34} {flagged[key]:5,} of {tried[key]:5,}  {flagged[key] / tried[key]:4.0%}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--random", type=int, default=15, help="random kernels for each compiler and target")
    parser.add_argument("--mutants", type=int, default=10, help="the most mutants of one kernel")
    parser.add_argument("files", nargs="*", type=Path)
    options = parser.parse_args()
    chance, kernels, instructions, bugs, results = random.Random(0), 0, 0, Counter(), []
    reasons = Counter()
    for label, version, program in corpus(options.random, options.files):
        for kernel in program.code.kernels:
            analysis = KernelAnalysis(program, kernel)
            kernels, instructions = kernels + 1, instructions + len(analysis.instructions)
            hazards = mutation.pipeline_hazards(analysis)
            for hazard in hazards:
                bug = version and mutation.compiler_bug(analysis, hazard, version)
                bugs[bug] += 1
                if not bug:
                    print(f"not explained: {label}: {kernel.name} {hazard.at.address:#x}: {hazard.message}")
            possible = list(mutation.mutations(analysis.graph))
            for each in chance.sample(possible, min(len(possible), options.mutants)):
                is_flagged = mutation.is_flagged(analysis, each, hazards)
                results.append((label, each.kind, is_flagged))
                if not is_flagged:
                    reasons[reason(analysis, each, hazards)] += 1

    print(f"{kernels:,} kernels, {instructions:,} instructions; {bugs.pop(None, 0)} hazards not explained (target: 0)")
    for bug, count in bugs.most_common():
        print(f"  {count:5,} from a compiler bug: {bug}")
    for column, title in enumerate(("By compiler and target:", "By kind of mutant:")):
        print(title)
        print_shares(Counter(row[column] for row in results), Counter(row[column] for row in results if row[2]))
    print("Why the others are not flagged:")
    for text, count in reasons.most_common():
        print(f"  {count:5,} {text}")
    flagged = sum(row[2] for row in results)
    print(f"{flagged:,} of {len(results):,} mutants flagged: {flagged / len(results):.1%} (target: {TARGET_SHARE:.0%})")
    return int(flagged < TARGET_SHARE * len(results))


if __name__ == "__main__":
    sys.exit(main())

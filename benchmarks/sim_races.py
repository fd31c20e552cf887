"""Does the simulator hit what is broken, and only that?

    python -m benchmarks.sim_races [--seeds 1000]

Every figure comes from seeds 0 and up, so it is the same on any machine.
"""

import argparse
import sys

from tests.sim import everyday, harness

VERSIONS = (22, 23)
FAULT_SEEDS = 20


def hits(program, work, seeds):
    results = harness.results(program, work, seeds)
    if errors := [result.message for result in results if result.outcome == "error"]:
        sys.exit(errors[0])
    return [seed for seed, result in enumerate(results) if result.hits]


def report(name, found, seeds, target, met):
    print(f"{name:<52} {len(found):>5,} of {seeds:<6,} target: {target}{'' if met else '   MISSED'}", flush=True)
    return met


def measure(version, seeds):
    found = hits(*harness.pipeline(version, "-DDRAIN=0"), seeds)
    yield report(f"clang {version}: pipeline, broken", found, seeds, "20 to 90%", 0.2 <= len(found) / seeds <= 0.9)
    for name, flag in {"mended": "-DDRAIN=1", "with __syncthreads()": "-DSYNCTHREADS=1"}.items():
        found = hits(*harness.pipeline(version, flag), seeds)
        yield report(f"clang {version}: pipeline, {name}", found, seeds, "0", not found)
    seeds //= 5
    for name in everyday.KERNELS:
        found = hits(*everyday.launch(name, version=version), seeds)
        yield report(f"clang {version}: {name}", found, seeds, "0", not found)
    for name, launch in everyday.FAULTS.items():
        found = hits(*launch(version), seeds)
        first = found[0] if found else seeds
        target = f"within {FAULT_SEEDS} seeds; the first hit is attempt {first + 1}"
        yield report(f"clang {version}: {name}", found, seeds, target, first < FAULT_SEEDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1000, help="for the pipeline; the others get a fifth")
    seeds = parser.parse_args().seeds
    met = [each for version in VERSIONS for each in measure(version, seeds)]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())

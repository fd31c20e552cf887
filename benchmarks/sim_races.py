"""Does the simulator hit what is broken, and only that?

    python -m benchmarks.sim_races [--seeds 1000]

Every figure comes from seeds 0 and up, so it is the same on any machine. For a sound kernel a race counts as a hit.
"""

import argparse
import sys

from tests.sim import everyday, harness, test_synchronisation

VERSIONS = (22, 23)
FAULT_SEEDS = 20


def hits(program, work, seeds, or_races=False):
    results = harness.results(program, work, seeds)
    if errors := [result.message for result in results if result.outcome == "error"]:
        sys.exit(errors[0])
    return [seed for seed, result in enumerate(results) if result.hits or (or_races and "races" in result.evidence)]


def report(name, found, seeds, target, met):
    print(f"{name:<52} {len(found):>5,} of {seeds:<6,} target: {target}{'' if met else '   MISSED'}", flush=True)
    return met


def measure(version, seeds):
    found = hits(*harness.pipeline(version, "-DDRAIN=0"), seeds)
    yield report(f"clang {version}: pipeline, broken", found, seeds, "20 to 90%", 0.2 <= len(found) / seeds <= 0.9)
    found = hits(*harness.pipeline(version, "-DDRAIN=0"), seeds, or_races=True)
    yield report(f"clang {version}: pipeline, broken, with --races", found, seeds, "all", len(found) == seeds)
    for name, flag in {"fixed": "-DDRAIN=1", "with __syncthreads()": "-DSYNCTHREADS=1"}.items():
        found = hits(*harness.pipeline(version, flag), seeds, or_races=True)
        yield report(f"clang {version}: pipeline, {name}", found, seeds, "0", not found)
    for name in everyday.KERNELS:
        found = hits(*everyday.launch(name, version=version), seeds, or_races=True)
        yield report(f"clang {version}: {name}", found, seeds, "0", not found)
    for name in test_synchronisation.KERNELS:
        found = hits(*test_synchronisation.launch(name, True, version), seeds, or_races=True)
        yield report(f"clang {version}: {name}, sound", found, seeds, "0", not found)
        found = hits(*test_synchronisation.launch(name, False, version), seeds)
        yield report(f"clang {version}: {name}, faulty", found, seeds, "some", found)
    for name, launch in everyday.FAULTS.items():
        found = hits(*launch(version), seeds)
        first = found[0] if found else seeds
        target = f"within {FAULT_SEEDS} seeds; the first hit is attempt {first + 1}"
        yield report(f"clang {version}: {name}", found, seeds, target, first < FAULT_SEEDS)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=1000, help="for each kernel")
    seeds = parser.parse_args().seeds
    met = [each for version in VERSIONS for each in measure(version, seeds)]
    return not all(met)


if __name__ == "__main__":
    sys.exit(main())

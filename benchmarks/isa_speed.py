"""How long the static analysis takes, from a code object's bytes to its findings, and how that grows.

    python -m benchmarks.isa_speed [--release CHECKOUT] [CODE_OBJECT...]

Each kernel is assembled from numbered copies of one stage, with registers and offsets that vary, so that no two are
the same text. The times are CPU seconds, llvm-objdump's included: the median of three fresh processes with
their imports done. Any code objects given are timed together. CHECKOUT is one of version 0.1 with its .venv, and its
runs take turns with ours.
"""

import argparse
import os
import random
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median

from regress.cache import read_blob
from regress.isa.addresses import obstacles  # noqa: F401 (importing it, and NumPy, is no part of the analysis)
from regress.model import Kernel
from regress.toolchains.artifacts import build_artifact
from regress.toolchains.resolve import resolve_toolchain
from tests.isa.assembly import kernel_source, reports_of

SIZES = (12_500, 50_000, 200_000)
ROUNDS = 3
TARGET_RATIO = 2.0
TIMING = """
import sys
from pathlib import Path
from benchmarks.isa_speed import analyse
print(sum(analyse(Path(name).read_bytes(), sys.argv[1])[0] for name in sys.argv[2:]))
"""


def compute(chance):
    """A slice of a GEMM's main loop: LDS reads, WMMAs and the arithmetic around them."""
    lines = [f"ds_load_b128 v[{8 + 4 * i}:{11 + 4 * i}], v2 offset:{16 * chance.randrange(64)}" for i in range(8)]
    for i in range(4):
        first, sums = 8 + 8 * i, 64 + 8 * chance.randrange(8)
        tile = f"v[{sums}:{sums + 7}]"
        lines += [
            f"s_wait_dscnt {6 - 2 * i}",
            f"v_wmma_f32_16x16x32_f16 {tile}, v[{first}:{first + 7}], v[48:55], {tile}",
        ]
    return lines + arithmetic(chance, 24)


def arithmetic(chance, count):
    return ["v_fma_f32 v{}, v{}, v{}, v{}".format(*chance.sample(range(128, 256), 4)) for _ in range(count)]


def synchronised(number, chance):
    """A loop with a drained barrier and a divergent branch."""
    return [
        f".Lloop{number}:",
        *("global_load_b128 v[40:43], v1, s[0:1]", "s_wait_loadcnt 0", "ds_store_b128 v1, v[40:43]"),
        *("s_wait_dscnt 0", "s_barrier_signal -1", "s_barrier_wait -1", *compute(chance)),
        *("v_cmp_gt_u32 vcc_lo, s3, v0", "s_and_saveexec_b32 s4, vcc_lo", f"s_cbranch_execz .Lskip{number}"),
        *(*arithmetic(chance, 8), f".Lskip{number}:", "s_or_b32 exec_lo, exec_lo, s4"),
        *("s_barrier_signal -1", "s_barrier_wait -1", "s_add_co_i32 s2, s2, -1", "s_cmp_lg_u32 s2, 0"),
        f"s_cbranch_scc1 .Lloop{number}",
    ]


def pipelined(number, chance):
    """Three buffers, with a copy in flight at every barrier: only the addresses show that this is right."""
    return [
        *("s_wait_asynccnt 1", "s_barrier_signal -1", "s_barrier_wait -1"),
        f"v_add_nc_u32 v3, {(number + 2) % 3 * 4096}, v1",
        "global_load_async_to_lds_b128 v3, v1, s[0:1]",
        f"v_add_nc_u32 v2, {number % 3 * 4096}, v4",
        *compute(chance),
    ]


def racy(number, chance):
    """A loop with a finding at its barrier."""
    return [
        f".Lloop{number}:",
        *compute(chance),
        *("ds_load_b128 v[56:59], v2", "s_wait_asynccnt 0", "s_barrier_signal -1", "s_barrier_wait -1"),
        *("s_wait_dscnt 0", "global_load_async_to_lds_b128 v1, v1, s[0:1]", "s_wait_asynccnt 0"),
        *("s_barrier_signal -1", "s_barrier_wait -1", "s_add_co_i32 s2, s2, -1", "s_cmp_lg_u32 s2, 0"),
        f"s_cbranch_scc1 .Lloop{number}",
    ]


def unwaited(number, chance):
    """Loads that can each be skipped, and no wait: any of them may be the youngest."""
    load = f"global_load_b32 v{chance.randrange(8, 256)}, v1, s[0:1]"
    return [f"s_cbranch_scc1 .Lskip{number}", load, f".Lskip{number}:", *["s_nop 0"] * 8]


def assemble(stage, size, toolchain):
    chance = random.Random(size)
    lines = ["v_lshlrev_b32 v1, 4, v0", "v_xor_b32 v4, 0x200, v1", "v_mov_b32 v2, v4"]
    number = instructions = 0
    while instructions < size:
        added = stage(number, chance)
        lines += added
        number, instructions = number + 1, instructions + sum(not line.endswith(":") for line in added)
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "kernel.s")
        source.write_text(kernel_source("\n".join(lines)))
        return read_blob(build_artifact(Kernel(str(source)), "gfx1250", toolchain).digest)


def analyse(data, objdump):
    started = sum(os.times()[:4])
    reports = reports_of(data, objdump)
    return sum(os.times()[:4]) - started, reports


def seconds_in(checkout, python, objdump, files):
    command = [python, "-c", TIMING, objdump, *(file.resolve() for file in files)]
    return float(subprocess.run(command, cwd=checkout, capture_output=True, check=True).stdout)


def print_row(title, files, objdump, release):
    count = sum(each.measures["instructions"] for file in files for each in analyse(file.read_bytes(), objdump)[1])
    sides = [(Path(__file__).parent.parent, sys.executable)]
    sides += [(release, release.resolve() / ".venv/bin/python")] if release else []
    rounds = [[seconds_in(*side, objdump, files) for side in sides] for _ in range(ROUNDS)]
    ours, *theirs = map(median, zip(*rounds, strict=True))
    ratio = f"; {ours / theirs[0]:.2f} times the release's (target: at most {TARGET_RATIO:g})" if theirs else ""
    print(f"{title:12} {count:7,} instructions: {ours:5.2f} s, {ours / count * 1e6:3.0f} us each{ratio}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--release", type=Path)
    parser.add_argument("files", nargs="*", type=Path)
    options, toolchain = parser.parse_args(), resolve_toolchain("llvm@22")
    for stage, expected in ((synchronised, "clean"), (pipelined, "clean"), (racy, "hazard"), (unwaited, "hazard")):
        [report] = reports_of(assemble(stage, min(SIZES), toolchain), toolchain.objdump)
        assert report.status == expected, f"{stage.__name__} is {report.status}"
        for size in SIZES:
            with tempfile.TemporaryDirectory() as folder:
                (file := Path(folder, "kernel.co")).write_bytes(assemble(stage, size, toolchain))
                print_row(stage.__name__, [file], toolchain.objdump, options.release)
    if options.files:
        print_row("given", options.files, toolchain.objdump, options.release)


if __name__ == "__main__":
    main()

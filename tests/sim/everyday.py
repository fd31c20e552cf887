"""The launches of everyday.hip with NumPy's answers, and three faults seeded into them."""

from pathlib import Path

import numpy as np

from tests.sim import harness
from tests.sim.harness import Out

SOURCE = Path(__file__).with_suffix(".hip")


def reduction(rng, scale):
    values = rng.integers(-1000, 1000, 1000 * scale, np.int32)
    total = Out(values.sum(keepdims=True, dtype=np.int32), np.zeros(1, np.int32))
    return [values, total, np.int32(values.size)], {"grid": 2 * scale, "block": 128}


def scan(rng, scale):
    values = rng.integers(-1000, 1000, (2 * scale, 96), np.int32)
    sums = Out(values.cumsum(axis=1, dtype=np.int32))
    return [values, sums], {"grid": len(values), "block": 96, "shared_bytes": 4 * 96}


def histogram(rng, scale):
    values = rng.integers(0, 256, 1000 * scale, np.uint8)
    counts = Out(np.bincount(values // 4, minlength=64).astype(np.uint32), np.zeros(64, np.uint32))
    return [values, counts, np.int32(values.size)], {"grid": 2 * scale, "block": 128}


def transpose(rng, scale):
    rows, columns = 20, 16 * scale - 3
    values = rng.normal(size=(rows, columns)).astype(np.float32)
    return [values, Out(values.T), np.int32(rows), np.int32(columns)], {"grid": (scale, 2), "block": (16, 16)}


def sort(rng, scale):
    keys = rng.normal(size=(scale, 128)).astype(np.float32)
    return [Out(np.sort(keys), keys)], {"grid": scale, "block": 128}


def stencil(rng, scale):
    size = round(6 * scale ** (1 / 3))
    values = rng.normal(size=(size,) * 3)
    padded = np.pad(values, 1)
    around = sum(np.roll(padded, step, axis) for axis in range(3) for step in (1, -1))[1:-1, 1:-1, 1:-1]
    args = [values, Out(0.25 * values + 0.125 * around, tolerance=1e-14), np.int32(size)]
    return args, {"grid": [-(-size // edge) for edge in (5, 4, 3)], "block": (5, 4, 3)}


def gemm(rng, scale):
    columns, depth = 16 * scale, 48
    a, b = (rng.normal(size=shape).astype(np.float32) for shape in ((16, depth), (depth, columns)))
    product = Out((a.astype(float) @ b).astype(np.float32), tolerance=1e-5)
    return [a, b, product, np.int32(columns), np.int32(depth)], {"grid": scale, "block": (16, 16)}


def reversal(rng, scale):
    values = rng.integers(0, 2**31, (2 * scale, 128, 4), np.int32)
    return [values, Out(values[:, ::-1])], {"grid": len(values), "block": 128}


KERNELS = {each.__name__: each for each in (reduction, scan, histogram, transpose, sort, stencil, gemm, reversal)}


def launch(name, *flags, version=22, scale=1):
    program = harness.build(SOURCE, *flags, version=version)
    args, shape = KERNELS[name](np.random.default_rng(0), scale)
    return program, harness.workload(program, name, args, **shape)


def weakened_load_wait(version):
    """The GEMM, with its first wait for a load allowing one more to be pending."""
    program, work = launch("gemm", version=version)
    data = bytearray(harness.artifact(SOURCE, version=version))
    wait = next(
        each for each in program.instructions.values() if (each.function, each.opcode) == ("gemm", "s_wait_loadcnt")
    )
    segment = next(part for part in program.code_object.segments if part.executable)
    data[data.index(segment.data) + wait.address - segment.address] += 1
    return harness.load(bytes(data), version), work


FAULTS = {
    "a missing __syncthreads()": lambda version: launch("reduction", "-DNO_BARRIER", version=version),
    "a missing wait on async copies": lambda version: launch("reversal", "-DNO_ASYNC_WAIT", version=version),
    "a weakened s_wait_loadcnt": weakened_load_wait,
}

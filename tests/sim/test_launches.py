from pathlib import Path

import numpy as np
import pytest

from regress.sim.program import Dispatch, Memory
from tests.sim import harness
from tests.sim.harness import Out

SOURCE = Path(__file__).with_name("launches.hip")
LANES = np.arange(32, dtype=np.int32)


@pytest.fixture(params=[(22, "-O3"), (23, "-O3"), (23, "-O0")], ids=str, scope="module")
def program(request):
    version, level = request.param
    return harness.build(SOURCE, level, version=version)


def failures(program, entry, *args, seeds=2, **shape):
    return harness.failures(program, harness.workload(program, entry, args, **shape), seeds)


def test_three_axes(program):
    grid, block = (2, 3, 2), (5, 3, 4)
    expected = [
        (thread[2] + 10 * thread[1] + 100 * thread[0], group[2] + 10 * group[1] + 100 * group[0], 9 + 200)
        for group in np.ndindex(grid[::-1])
        for thread in np.ndindex(block[::-1])
    ]
    assert failures(program, "indices", Out(np.array(expected, np.uint32)), grid=grid, block=block) == []


def test_variables_are_relocated_and_start_afresh_in_each_launch(program):
    assert program.code_object.relocations
    assert failures(program, "variables", Out(np.array([7, 8, 10, 12] * 8, np.int32))) == []


@pytest.mark.parametrize("preloaded", [0, 3, 6])
def test_scalar_arguments(preloaded):
    program = harness.build(SOURCE, "-mllvm", f"-amdgpu-kernarg-preload-count={preloaded}")
    assert bool(program.code_object.kernel("scalars").descriptor.preload_count) == bool(preloaded)
    args = np.int8(-3), np.int64(2**40), np.int16(-500), np.float64(0.25), np.float32(8)
    assert failures(program, "scalars", Out(np.full(32, 2**40 - 503 + 8.25)), *args) == []


def test_flat_pointers_reach_every_aperture(program):
    parts = np.stack([1000 + LANES, 2000 + LANES, LANES])
    parts[LANES % 3, LANES] *= 2
    assert failures(program, "apertures", Out(parts.sum(axis=0, dtype=np.int32), LANES), seeds=10) == []


def test_atomics(program):
    values = np.random.default_rng(0).integers(-1000, 1000, 24, np.int32)
    halves = [values[values % 2 == slot] for slot in (0, 1)]
    whole = [reduce(half) for reduce in (np.sum, np.min, np.max, np.bitwise_xor.reduce) for half in halves]
    sums = np.array(whole[:2], np.int64)
    outputs = np.array([*whole, 24 % 10, 24 * 3], np.int32), sums.astype(np.float32), sums << 30
    args = [Out(each, np.zeros_like(each)) for each in outputs]
    assert failures(program, "atomics", values, *args, grid=3, block=8) == []


@pytest.mark.parametrize("version", [22, 23])
def test_more_than_256_registers(version):
    count = 600
    program = harness.build(SOURCE, f"-DREGISTERS={count}", version=version)
    assert program.code_object.kernel("crowded").vgprs > 512
    values = np.random.default_rng(0).integers(-99, 99, (count, 32)).astype(np.float32)
    expected = values * values[::-1] + values[np.arange(count) * 7 % count] * 3
    assert failures(program, "crowded", values, Out(expected)) == []


def test_clang_22_selects_a_bank_of_registers_in_its_opening_write_to_mode():
    count, turns = 70, 2
    program = harness.build(SOURCE, f"-DQUADS={count}")
    assert program.instructions[program.code_object.kernel("crowded_loop").entry].text.endswith("25, 1), 0x1001")
    values = np.random.default_rng(0).normal(size=(count, 32, 4)).astype(np.float32)
    expected = values.copy()
    for turn in range(turns):
        expected[0] += expected[0, LANES ^ turn]
        for row in range(count):
            expected[row] += expected[(row + 7) % count]
    assert failures(program, "crowded_loop", Out(expected, values), np.int32(turns)) == []


def test_division_and_square_root_are_exact_over_the_whole_range():
    rng, args = np.random.default_rng(0), []
    for dtype in (np.float32, np.float64):
        limits = np.finfo(dtype)
        # Subnormals and the largest numbers are where the sequences scale their operands.
        edges = np.r_[limits.minexp - limits.nmant : limits.minexp + 30, -9:9, limits.maxexp - 30 : limits.maxexp]
        exponents = np.where(
            rng.random((2, 4096)) < 0.7,
            rng.choice(edges, (2, 4096)),
            rng.integers(limits.minexp, limits.maxexp, (2, 4096)),
        )
        a, b = np.ldexp(rng.uniform(0.5, 1, (2, 4096)), exponents + 1).astype(dtype)
        with np.errstate(all="ignore"):
            args += [a, b, Out(np.stack([a / b, np.sqrt(a)], axis=1))]
    assert failures(harness.build(SOURCE, "-O3"), "quotients", *args, seeds=1, grid=32, block=128) == []


def test_a_launch_on_raw_memory_changes_it_in_place():
    program = harness.build(SOURCE, "-O3")
    memory, address = np.zeros(64, np.int32), 0x7F12_3456_7000
    dispatch = Dispatch("variables", (address + 128).to_bytes(8, "little"), (1, 1, 1), (32, 1, 1))
    program.reset()
    program.run(dispatch, [Memory("allocation", address, memory)], seed=0)
    assert memory.tolist() == [0] * 32 + [7, 8, 10, 12] * 8

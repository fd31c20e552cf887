"""What is broken is hit, what is not is never hit, and a hit says why."""

import numpy as np
import pytest

from regress.runners.sim.attempt import attempt, launch
from tests.sim import everyday, harness

both_compilers = pytest.mark.parametrize("version", [22, 23])


@both_compilers
def test_the_broken_pipeline_gives_a_few_wrong_values_in_some_runs(version):
    results = harness.results(*harness.pipeline(version, "-DDRAIN=0"), 40)
    hits = [result for result in results if result.outcome != "pass"]
    assert 8 <= len(hits) <= 36
    for hit in hits:
        assert hit.evidence["mismatches"][0]["wrong"] <= 32
        race = hit.evidence["races"][0]
        assert hit.evidence["clashes"][0] == race
        writer, reader = race["first"], race["second"]
        assert "global_load_async_to_lds_b128" in writer["instruction"]
        assert "ds_load_b128" in reader["instruction"]
        # The last thread of a wave reads the first 16 bytes that the next wave copies.
        assert writer["wave"] == (reader["wave"] + 1) % 4
        assert race["lds_address"] % 2048 == writer["wave"] * 32 * 16
        assert f"LDS address {race['lds_address']:#x}" in hit.message


@both_compilers
@pytest.mark.parametrize("flag", ["-DDRAIN=1", "-DSYNCTHREADS=1"])
def test_the_fixed_pipelines_never_hit(version, flag):
    assert harness.failures(*harness.pipeline(version, flag), 50) == []


def test_a_seed_gives_the_same_bits_again_and_seeds_differ():
    program, work = harness.pipeline(22, "-DDRAIN=0")
    outputs = [harness.buffers_after(program, work, seed)[1].tobytes() for seed in range(12)]
    fresh = harness.load(harness.artifact(harness.ROOT / "kernels/lds_pipeline.hip", "-O3", "-DDRAIN=0"))
    for seed in reversed(range(12)):
        assert harness.buffers_after(fresh, work, seed)[1].tobytes() == outputs[seed]
    assert len(set(outputs)) > 2


def test_a_race_alone_is_a_hit_only_on_request():
    program, work = harness.pipeline(22, "-DDRAIN=0")
    seed = next(seed for seed in range(20) if attempt(program, work, seed, 60).outcome == "pass")
    passed = attempt(program, work, seed, 60)
    assert (passed.message, bool(passed.evidence["races"])) == ("", True)
    hits = [attempt(program, work, seed, 60, races_are_hits=True) for seed in range(40)]
    assert {hit.outcome for hit in hits} == {"fail"}
    assert hits[seed].message.startswith("race on LDS between ds_load_b128 and global_load_async_to_lds_b128\n")


def test_race_detection_changes_no_bit():
    program, work = harness.pipeline(22, "-DDRAIN=0")
    for seed in range(20):
        (watched, with_it), (unwatched, without) = (
            launch(program, work, seed, detect_races=on) for on in (True, False)
        )
        assert (with_it[1].data == without[1].data).all()
        assert (watched.instructions, unwatched.races) == (unwatched.instructions, [])


@both_compilers
@pytest.mark.parametrize("level", ["-O0", "-O3"])
def test_everyday_kernels_agree_with_numpy(version, level):
    for name in everyday.KERNELS:
        assert harness.failures(*everyday.launch(name, level, version=version), 1 if level == "-O0" else 8) == []


@pytest.mark.parametrize("name", everyday.KERNELS)
def test_no_race_is_found_in_a_synchronised_kernel(name):
    program, work = everyday.launch(name)
    assert [race.text for seed in range(50) for race in launch(program, work, seed)[0].races] == []


@both_compilers
@pytest.mark.parametrize(
    ("fault", "culprit"),
    [*zip(everyday.FAULTS, ["ds_store_b32", "global_load_async_to_lds_b128", "global_load_b32"], strict=True)],
)
def test_a_seeded_fault_is_hit_and_named(version, fault, culprit):
    messages = harness.failures(*everyday.FAULTS[fault](version), 10)
    assert messages
    assert all("race on" in message and culprit in message for message in messages)


# The first wave hands a value to the second, and ends straight after telling it so.
HANDOVERS = """
#define GLOBAL(pointer) (__attribute__((address_space(1))) int*)(pointer)
#define LDS(pointer) (__attribute__((address_space(3))) int*)(pointer)
#define HANDOVER(name, send, wait, received)                                   \\
  extern "C" __global__ void name(const int* in, int* data, int* flag, int* out, bool waits) { \\
    __shared__ int held[32];                                                   \\
    const int lane = threadIdx.x % 32;                                         \\
    if (threadIdx.x < 32) {                                                    \\
      send;                                                                    \\
      if (waits) asm volatile(wait);                                           \\
      asm volatile("" ::: "memory");                                           \\
      __hip_atomic_store(flag, 1, __ATOMIC_RELAXED, __HIP_MEMORY_SCOPE_AGENT); \\
    } else {                                                                   \\
      while (!__hip_atomic_load(flag, __ATOMIC_ACQUIRE, __HIP_MEMORY_SCOPE_AGENT)) {} \\
      out[lane] = received[lane];                                              \\
    }                                                                          \\
  }
HANDOVER(stored, data[lane] = in[lane], "s_wait_storecnt 0", data)
HANDOVER(shared, held[lane] = in[lane], "s_wait_dscnt 0", held)
HANDOVER(copied, __builtin_amdgcn_global_load_async_to_lds_b32(GLOBAL(in + lane), LDS(held + lane), 0, 0),
         "s_wait_asynccnt 0", held)
"""


@pytest.mark.parametrize("waits", [False, True])
@pytest.mark.parametrize("entry", ["stored", "shared", "copied"])
def test_a_flag_overtakes_its_data_unless_a_wait_lies_between(entry, waits):
    program, values = harness.build(HANDOVERS), np.arange(1, 33, dtype=np.int32)
    args = [values, np.zeros_like(values), np.zeros(1, np.int32), harness.Out(values), np.bool_(waits)]
    hits = harness.failures(program, harness.workload(program, entry, args, block=64), 20)
    assert bool(hits) != waits


def test_the_wait_that_clang_22_drops_from_syncthreads_is_found(regress):
    done = regress(
        "run", harness.ROOT / "suites/loop-carried-fence.toml", "--toolchain", "llvm@22", "--seed", 1, "--json"
    )
    assert done.code == 0
    assert done.rows["loop-carried-fence::relay[drain=0]"]["verdict"] == "flaky"
    assert done.rows["loop-carried-fence::relay[drain=1]"]["verdict"] == "pass"

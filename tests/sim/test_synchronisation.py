"""Each way to synchronise gives no hit and no race when it is used rightly, and is caught when a step is missing."""

from pathlib import Path

import numpy as np
import pytest

from regress.runners.sim.attempt import attempt
from tests.sim import harness
from tests.sim.assembly import Snippets
from tests.sim.harness import Out

SOURCE = Path(__file__).with_name("synchronisation.hip")
SEEDS = 100
VALUES = np.random.default_rng(0).integers(1, 2**30, 32, np.int32)

# The shape of each launch, and what its faulty form races on.
KERNELS = {
    "no_invalidate": ({"grid": 2}, "arg2"),
    "narrow_poll": ({"grid": 2}, "arg2"),
    "scalar_poll": ({"grid": 2}, None),
    "uniform_read": ({"grid": 2}, "arg2"),
    "last_one_sums": ({"grid": 3, "block": 64}, "arg2"),
    "flag_in_lds": ({"block": 64}, "LDS"),
    "compare_and_swap_loop": ({"grid": 2}, "arg1"),
    "same_value": ({"block": 64}, "LDS"),
    "neighbouring_bytes": ({"block": 128}, "LDS"),
    "cluster_barrier": ({"grid": 2, "block": 64, "cluster": 2}, "arg2"),
    "named_barrier": ({"block": 96}, "LDS"),
    "barrier_object": ({"block": 64}, "LDS"),
    "async_barrier_object": ({"block": 64}, "LDS"),
}


def launch(name, sound, version=22):
    program = harness.build(SOURCE, "-O3", version=version)
    args = [VALUES, Out(VALUES), np.zeros(256, np.int32), np.bool_(sound)]
    return program, harness.workload(program, name, args, **KERNELS[name][0])


@pytest.mark.parametrize("version", [22, 23])
@pytest.mark.parametrize("name", KERNELS)
def test_the_sound_form_has_no_hit_and_no_race(name, version):
    program, work = launch(name, True, version)
    assert {attempt(program, work, seed, 60, races_are_hits=True).message for seed in range(SEEDS)} == {""}


@pytest.mark.parametrize("name", KERNELS)
def test_the_faulty_form_hits_and_its_race_is_named(name):
    results = harness.results(*launch(name, False), SEEDS)
    assert {"pass"} < {result.outcome for result in results} <= {"pass", "fail", "timeout"}
    places = {race.get("buffer", "LDS") for result in results for race in result.evidence.get("races", ())}
    assert places == {KERNELS[name][1]} - {None}


@pytest.mark.parametrize("name", ["no_invalidate", "narrow_poll", "scalar_poll"])
def test_a_hit_names_the_load_that_saw_an_old_value(name):
    messages = harness.failures(*launch(name, False), SEEDS)
    assert all("a load saw an old value in its workgroup's cache: `" in message for message in messages)


def test_a_race_on_global_memory_names_both_workgroups_and_source_lines():
    program = harness.build(SOURCE, "-O3", "-g")
    race = attempt(program, launch("no_invalidate", False)[1], 0, 60).evidence["races"][0]
    lines = SOURCE.read_text().splitlines()
    writer, reader = (
        1 + lines.index(f"  {line}") for line in ("work[lane()] = in[lane()];", "out[lane()] = work[lane()];")
    )
    assert (race["first"]["workgroup"], race["second"]["workgroup"], race["offset"]) == ((0, 0, 0), (1, 0, 0), 0)
    assert race["first"]["instruction"].endswith(f"synchronisation.hip:{writer})")
    assert race["second"]["instruction"].endswith(f"synchronisation.hip:{reader})")


def test_workgroups_know_their_cluster_and_their_place_in_it():
    program = harness.build(SOURCE, "-O3")
    expected = np.array([(x // 3, y // 2, x % 3 + y % 2 * 3, 5) for y in range(4) for x in range(6)], np.int32)
    work = harness.workload(program, "cluster_ids", [Out(expected)], grid=(6, 4), block=1, cluster=(3, 2))
    assert harness.failures(program, work, 2) == []


LOAD = "global_load_b32 v1, v0, s[2:3]"
REGISTERS = {
    f"{LOAD}; v_mov_b32 v2, v1": ("v1", "reads"),
    f"{LOAD}; v_mov_b32 v1, 0": ("v1", "writes"),
    f"{LOAD}; ds_load_b32 v1, v0; s_wait_dscnt 0": ("v1", "writes"),
    "s_load_b64 s[4:5], s[2:3], 0; s_load_b32 s6, s[2:3], 0; s_wait_kmcnt 2; s_mov_b32 s7, s5": ("s5", "reads"),
    f"{LOAD}; s_wait_loadcnt 0; v_mov_b32 v2, v1": None,
    f"s_mov_b32 exec_lo, 1; {LOAD}; s_mov_b32 exec_lo, 2; v_mov_b32 v1, 0": None,
}
SNIPPETS = Snippets({body: f"{body}; s_wait_idle" for body in REGISTERS})


@pytest.mark.parametrize("body", REGISTERS)
def test_a_register_that_is_used_before_its_wait_races_under_every_seed(body):
    for result in harness.results(*SNIPPETS.launch(body), 20):
        races = [(race["register"], race["first"]["action"]) for race in result.evidence.get("races", ())]
        assert races == ([REGISTERS[body]] if REGISTERS[body] else [])


# One wave signals the cluster's barrier for each round. The other misses a round if it waits for it too late.
ROUNDS = """
  v_readfirstlane_b32 s8, v0; s_cmp_eq_u32 s8, 0; s_cbranch_scc0 1; s_barrier_signal -3
  {first}; {second}; s_cbranch_scc0 1; s_barrier_signal -3; s_barrier_wait -3
"""
MEET, WAIT = "s_barrier_signal -1; s_barrier_wait -1", "s_barrier_wait -3"
TWO_ROUNDS = Snippets(
    {"sound": ROUNDS.format(first=WAIT, second=MEET), "late": ROUNDS.format(first=MEET, second=WAIT)}, threads=64
)


@pytest.mark.parametrize(("form", "outcomes"), [("sound", {"pass"}), ("late", {"pass", "timeout"})])
def test_a_wave_can_miss_a_round_of_a_barrier(form, outcomes):
    assert {result.outcome for result in harness.results(*TWO_ROUNDS.launch(form), SEEDS)} == outcomes

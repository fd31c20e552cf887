"""Over many seeds, a wave sees every result that the ISA allows, and no other."""

import pytest

from tests.sim.assembly import Snippets

SEEDS = 60

# v1 to v4 start as 1 to 4, as do the buffer's rows, which are 128 bytes apart. The answer is left in v1.
LOAD_3 = "global_load_b32 v2, v0, s[2:3] offset:256"
LOAD_4 = "global_load_b32 v3, v0, s[2:3] offset:384"
LDS_HOLDS_2 = "ds_store_b32 v0, v2; s_wait_dscnt 0"
COPY_1_TO_LDS = "global_load_async_to_lds_b32 v0, v0, s[2:3]"
READ_LDS = "ds_load_b32 v1, v0; s_wait_dscnt 0"
SEE_V2 = "v_mov_b32 v1, v2; s_wait_idle"
FLAT_LOAD_3 = (
    "v_mov_b32 v6, v0; v_mov_b32 v7, 0; v_add_nc_u64 v[6:7], s[2:3], v[6:7]; flat_load_b32 v2, v[6:7] offset:256"
)

ALLOWED = {
    "a load without a wait": (f"{LOAD_3}; {SEE_V2}", {2, 3}),
    "a load with its wait": (f"{LOAD_3}; s_wait_loadcnt 0; {SEE_V2}", {3}),
    "a wait on another counter": (f"{LOAD_3}; s_wait_dscnt 0; s_wait_storecnt 0; {SEE_V2}", {2, 3}),
    "the older of two loads": (f"{LOAD_3}; {LOAD_4}; s_wait_loadcnt 1; {SEE_V2}", {3}),
    "the younger of two loads": (f"{LOAD_4}; {LOAD_3}; s_wait_loadcnt 1; {SEE_V2}", {2, 3}),
    "two loads into one register": (
        f"{LOAD_3}; {LOAD_4.replace('v3', 'v2')}; s_sleep 1; s_wait_loadcnt 0; {SEE_V2}",
        {3, 4},
    ),
    "an invalidation holds a slot": (f"{LOAD_3}; global_inv; s_wait_loadcnt 1; {SEE_V2}", {3}),
    "a prefetch holds none": (f"{LOAD_3}; global_prefetch_b8 v0, s[2:3]; s_wait_loadcnt 1; {SEE_V2}", {2, 3}),
    "a full counter stalls": (f"{LOAD_3}; {'global_inv;' * 63} {SEE_V2}", {3}),
    "a combined wait": (f"{LOAD_3}; s_wait_loadcnt_dscnt 0x0001; {SEE_V2}", {3}),
    "a flat load of global memory": (f"{FLAT_LOAD_3}; s_wait_dscnt 0; {SEE_V2}", {2, 3}),
    "scalar loads in any order": (
        "s_mov_b32 s4, 9; s_load_b32 s4, s[2:3], 0; s_load_b32 s5, s[2:3], 0; s_wait_kmcnt 1; v_mov_b32 v1, s4",
        {1, 9},
    ),
    "a load after a store": (f"global_store_b32 v0, v4, s[2:3] offset:256; {LOAD_3}; s_wait_loadcnt 0; {SEE_V2}", {4}),
    "a load before a store": (
        f"{LOAD_3}; global_store_b32 v0, v4, s[2:3] offset:256; s_wait_storecnt 0; s_wait_loadcnt 0; {SEE_V2}",
        {3},
    ),
    "store data is taken at issue": (f"ds_store_b32 v0, v2; v_mov_b32 v2, 9; {READ_LDS}", {2}),
    "EXEC is taken at issue": (
        f"{LOAD_3}; s_mov_b32 exec_lo, 0; s_wait_loadcnt 0; s_mov_b32 exec_lo, -1; {SEE_V2}",
        {3},
    ),
    "LDS accesses keep their order": (f"ds_store_b32 v0, v2; ds_store_b32 v0, v3; {READ_LDS}", {3}),
    "an async copy without a wait": (f"{LDS_HOLDS_2}; {COPY_1_TO_LDS}; s_wait_loadcnt 0; {READ_LDS}", {1, 2}),
    "an async copy with its wait": (f"{LDS_HOLDS_2}; {COPY_1_TO_LDS}; s_wait_asynccnt 0; {READ_LDS}", {1}),
    "a read before an async copy": (f"{LDS_HOLDS_2}; ds_load_b32 v1, v0; {COPY_1_TO_LDS}; s_wait_dscnt 0", {1, 2}),
    "an async load behind an async load": (
        f"{LDS_HOLDS_2}; {COPY_1_TO_LDS}; {COPY_1_TO_LDS} offset:128; s_wait_asynccnt 1; {READ_LDS}",
        {1},
    ),
    "two async loads into one place": (
        f"{COPY_1_TO_LDS}; v_add_nc_u32 v5, 128, v0; global_load_async_to_lds_b32 v0, v5, s[2:3];"
        f"s_wait_asynccnt 0; {READ_LDS}",
        {1, 2},
    ),
    "an async store behind an async load": (
        f"{LDS_HOLDS_2}; {COPY_1_TO_LDS}; global_store_async_from_lds_b32 v0, v0, s[2:3] offset:128;"
        f"s_wait_asynccnt 1; {READ_LDS}",
        {1, 2},
    ),
}
ONE_WAVE = Snippets({name: body for name, (body, _) in ALLOWED.items()})

# Each of two waves writes LDS, and reads what the other wrote. The barrier waits for no counter.
EXCHANGE = "{before}; ds_store_b32 v0, v3; {between}; v_xor_b32 v5, 128, v0; ds_load_b32 v1, v5; s_wait_dscnt 0"
BARRIER = "s_barrier_signal -1; s_barrier_wait -1"
BETWEEN = {
    "s_wait_dscnt 0": {2, 3},
    BARRIER: {2, 3},
    "s_barrier_signal -1; s_wait_dscnt 0; s_barrier_wait -1": {2, 3},
    f"s_wait_dscnt 0; {BARRIER}": {3},
}
TWO_WAVES = Snippets(
    {each: EXCHANGE.format(before=f"{LDS_HOLDS_2}; {BARRIER}", between=each) for each in BETWEEN}, threads=64
)


def seen(snippets, name, seeds):
    return {int(value) for seed in range(seeds) for value in snippets.registers(name, [1, 2, 3, 4], seed)[0]}


@pytest.mark.parametrize("name", ALLOWED)
def test_within_a_wave(name):
    assert seen(ONE_WAVE, name, 5 * SEEDS if name == "two loads into one register" else SEEDS) == ALLOWED[name][1]


@pytest.mark.parametrize("between", BETWEEN)
def test_between_waves(between):
    assert seen(TWO_WAVES, between, SEEDS) == BETWEEN[between]

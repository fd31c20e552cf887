"""Each kernel has four waves. v1 is a work-item's own 16 bytes of a 2 KiB buffer, and v2 those of the next wave."""

import pytest

START = "v_lshlrev_b32 v1, 4, v0; v_xor_b32 v2, 0x200, v1; s_load_b64 s[2:3], s[0:1], 0; s_wait_kmcnt 0;"
BARRIER = "s_barrier_signal -1; s_barrier_wait -1;"
READ = "ds_load_b128 v[4:7], v2;"
COPY = "global_load_async_to_lds_b128 v1, v1, s[0:1];"
AGAIN = "s_add_co_i32 s2, s2, -1; s_cmp_lg_u32 s2, 0; s_cbranch_scc1 .Ltop;"

READ_RACE = [("lds-read-at-barrier", "certain")]
WRITE_RACE = [("lds-write-at-barrier", "certain")]


def loop(barrier):
    """The read is pending only along the back edge."""
    return f"{START} .Ltop: {barrier} {COPY} s_wait_asynccnt 0; s_wait_dscnt 0; {BARRIER} {READ} {AGAIN}"


@pytest.mark.parametrize(
    ("barrier", "expected"),
    [
        (BARRIER, READ_RACE),
        ("s_barrier_signal -1; s_wait_dscnt 0; s_barrier_wait -1;", READ_RACE),
        (f"s_wait_loadcnt_dscnt 0x11c; {BARRIER}", READ_RACE),
        (f"s_wait_dscnt 1; {BARRIER}", READ_RACE),
        (f"s_wait_loadcnt 0; s_wait_asynccnt 0; s_wait_kmcnt 0; {BARRIER}", READ_RACE),
        (f"s_wait_dscnt 0; {BARRIER}", []),
        (f"s_wait_storecnt_dscnt 0x3f00; {BARRIER}", []),
        (f"s_wait_idle; {BARRIER}", []),
        (f"ds_bpermute_b32 v9, v1, v1; s_wait_dscnt 1; {BARRIER}", []),
        (f"s_cbranch_scc0 .Lskip; s_wait_dscnt 0; .Lskip: {BARRIER}", []),  # SCC is set on the back edge.
        (
            f"s_load_b32 s3, s[0:1], s2; s_wait_kmcnt 0; s_cmp_eq_u32 s3, 0; s_cbranch_scc1 .Lskip; s_wait_dscnt 0;"
            f".Lskip: {BARRIER}",
            [("lds-read-at-barrier", "possible")],
        ),
    ],
)
def test_reads_must_be_drained_before_the_signal(found, barrier, expected):
    assert found(loop(barrier)) == expected


def test_the_finding_counts_the_pending_reads(check):
    reads = "".join(f"ds_load_b32 v{10 + n}, v2 offset:{4 * (n % 4)};" for n in range(40))
    [finding] = check(f"{START} {reads} s_wait_loadcnt_dscnt 0x11c; {BARRIER} ds_store_b128 v1, v[4:7]").findings
    assert finding.message.startswith("28 LDS reads may be pending on dscnt")
    assert "> " in finding.context
    assert "ds_store_b128" in finding.context


@pytest.mark.parametrize(
    ("after", "expected"),
    [
        ("ds_store_b32 v1, v0", READ_RACE),
        ("ds_add_u32 v1, v0", READ_RACE),
        ("ds_store_2addr_stride64_b32 v1, v0, v0 offset0:8 offset1:7", READ_RACE),
        ("ds_store_2addr_stride64_b32 v1, v0, v0 offset0:8 offset1:9", []),
        ("ds_store_b32 v1, v0 offset:2048", []),
        ("ds_store_b32 v2, v0", []),  # Each wave overwrites what it read itself, in order.
        ("v_lshlrev_b16 v3.h, 4, v0.l; v_mov_b16 v3.l, 9; v_cvt_u32_u16 v3, v3.h; ds_store_b32 v3, v0", READ_RACE),
        ("v_add_nc_u16 v3.l, 0x800, v1.l; v_mov_b16 v3.h, 0; ds_store_b32 v3, v0", []),
        ("ds_load_b32 v9, v1", []),
        ("v_add_nc_u32 v3, s3, v1; ds_store_b32 v3, v0", [("lds-read-at-barrier", "possible")]),
        ("flat_store_b32 v[10:11], v0", [("lds-read-at-barrier", "possible")]),
        ("tensor_load_to_lds s[8:11], s[12:19]", [("lds-read-at-barrier", "possible")]),
        (f"s_wait_dscnt 0; {BARRIER} ds_store_b32 v1, v0", []),
        ("s_barrier_signal -1; ds_store_b32 v1, v0; s_barrier_wait -1", READ_RACE),
        ("v_cmpx_lt_u32 v0, 0; ds_store_b32 v1, v0", []),
    ],
)
def test_what_follows_the_barrier_decides(found, after, expected):
    assert found(f"{START} {READ} {BARRIER} {after}") == expected


@pytest.mark.parametrize(("base", "expected"), [(2048, []), (2044, READ_RACE)])
def test_a_tensor_load_covers_its_tile(found, base, expected):
    words = [1, base, 0, 1 << 31, 2 << 16, 0, 0, 32 << 16, 4, 0, 0, 0]  # 32 x 4 dwords.
    descriptor = "".join(f"s_mov_b32 s{8 + n}, {word};" for n, word in enumerate(words))
    assert found(f"{START} {descriptor} {READ} {BARRIER} tensor_load_to_lds s[8:11], s[12:19]") == expected


@pytest.mark.parametrize(
    ("spill", "reload"),
    [
        ("scratch_store_b64 off, v[4:5], off offset:8", "scratch_load_b32 v3, off, off offset:12; s_wait_loadcnt 0"),
        (
            "v_writelane_b32 v40, s5, 3; v_writelane_b32 v40, s2, 4",
            "v_readlane_b32 s6, v40, 3; v_add_nc_u32 v3, s6, v1",
        ),
    ],
)
@pytest.mark.parametrize(("offset", "expected"), [(2048, []), (0, READ_RACE)])
def test_an_address_is_followed_through_a_spill(found, spill, reload, offset, expected):
    address = f"s_mov_b32 s5, {offset}; v_add_nc_u32 v5, s5, v1"
    assert found(f"{START} {address}; {spill}; {READ} {BARRIER} {reload}; ds_store_b32 v3, v0") == expected


def test_a_store_that_may_hit_a_spill_leaves_the_address_unknown_and_is_named(check):
    spill = "v_add_nc_u32 v3, 2048, v1; scratch_store_b32 off, v3, off; scratch_store_b32 v0, v0, off;"
    reload = "scratch_load_b32 v3, off, off; s_wait_loadcnt 0;"
    [finding] = check(f"{START} {spill} {READ} {BARRIER} {reload} ds_store_b32 v3, v0").findings
    assert "depends on what scratch_load_b32 at" in finding.doubt


def test_one_wave_needs_no_barrier(found):
    assert found(f"{START} {READ} {BARRIER} ds_store_b32 v1, v0", block=32) == []


def test_an_overlap_that_needs_a_large_workgroup_is_certain_only_with_bounds(found):
    body = f"{START} ds_load_b32 v4, v1 offset:2048; {BARRIER} ds_store_b32 v1, v0"
    assert found(body, block=128) == []
    assert found(body, block=256) == READ_RACE
    assert found(body, block=1024) == [("lds-read-at-barrier", "possible")]


def ring(buffers, in_flight):
    """Reads one buffer while it fills the one before it, and lets `in_flight` copies pass each barrier."""
    first = "".join(
        f"v_add_nc_u32 v3, {2048 * n}, v1; global_load_async_to_lds_b128 v3, v1, s[0:1];" for n in range(buffers - 1)
    )
    return f"""{START} {first} s_mov_b32 s4, 0; s_mov_b32 s5, {2048 * (buffers - 1)}
        .Ltop: s_wait_asynccnt {in_flight}; s_wait_dscnt 0; {BARRIER}
        v_add_nc_u32 v3, s5, v1; global_load_async_to_lds_b128 v3, v1, s[0:1]
        v_add_nc_u32 v3, s4, v2; ds_load_b128 v[4:7], v3
        s_mov_b32 s5, s4; s_addk_co_i32 s4, 2048; s_cmp_lt_u32 s4, {2048 * buffers}; s_cselect_b32 s4, s4, 0; {AGAIN}"""


@pytest.mark.parametrize("buffers", [2, 3, 4])
def test_a_ring_may_keep_copies_in_flight_but_not_one_too_many(found, buffers):
    assert found(ring(buffers, buffers - 2)) == []
    assert found(ring(buffers, buffers - 1)) == WRITE_RACE


def test_async_stores_do_not_prove_an_async_load_done(found):
    store = "global_store_async_from_lds_b128 v1, v1, s[0:1] offset:4096;"
    assert found(f"{START} {COPY} {store} s_wait_asynccnt 1; {BARRIER} {READ}") == WRITE_RACE


def test_waves_with_barriers_of_their_own_are_paired(found):
    def roles(condition):
        consumer, producer = f"{READ} {BARRIER} s_endpgm;", f"{BARRIER} ds_store_b32 v1, v0"
        return f"{START} {condition}; s_cbranch_scc1 .Lproducer; {consumer} .Lproducer: {producer}"

    assert found(roles("v_readfirstlane_b32 s4, v0; s_cmp_lt_u32 s4, 32")) == [("lds-read-at-barrier", "possible")]
    assert found(roles("s_cmp_lt_u32 s2, 32")) == []  # An argument sends every wave the same way.


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{COPY} ds_load_b32 v4, v1; s_wait_asynccnt 0", "certain"),
        (f"{COPY} s_wait_asynccnt 0; ds_load_b32 v4, v1", None),
        (f"{COPY} ds_load_b32 v4, v1 offset:2048", None),
        (f"{COPY} v_add_nc_u32 v3, s3, v1; ds_load_b32 v4, v3", "possible"),
        (f"{COPY} v_add_nc_u32 v3, s3, v1; ds_load_b32 v4, v3; s_wait_asynccnt 0", "possible"),
        ("tensor_load_to_lds s[8:11], s[12:19]; ds_load_b32 v4, v1; s_wait_tensorcnt 0", "possible"),
        (f"{COPY} s_wait_asynccnt 0; {BARRIER} {COPY} v_add_nc_u32 v3, s3, v1; ds_load_b32 v4, v3", "possible"),
        (f"{COPY} v_add_nc_u32 v3, s3, v1; ds_store_b32 v3, v0", "possible"),
        (f"ds_load_b32 v4, v1; {COPY}", "possible"),
        (f"{COPY} {COPY}", "possible"),
        (f"{COPY} s_wait_asynccnt 0; {COPY}", None),
        ("global_store_async_from_lds_b128 v1, v1, s[0:1]; ds_store_b32 v1, v0", "certain"),
    ],
)
def test_a_wave_must_wait_for_its_own_copy(found, body, expected):
    assert found(START + body) == ([("lds-use-before-wait", expected)] if expected else [])


@pytest.mark.parametrize(
    ("fill", "expected"),
    [
        ("v_cndmask_b32 v9, v1, 0x7fffffff, s4", []),
        ("v_cndmask_b32 v9, 0x7fffffff, v1, s4", [("lds-use-before-wait", "possible")]),
        ("v_cmp_gt_u32 s4, s2, v0; v_cndmask_b32 v9, v1, 0x7fffffff, s4", [("lds-use-before-wait", "possible")]),
        ("v_xor_b32 v9, 16, v1; v_cndmask_b32 v9, v9, 0x7fffffff, s4", [("lds-use-before-wait", "possible")]),
    ],
)
def test_a_store_may_fill_just_the_lanes_that_a_copy_leaves_out(found, fill, expected):
    copy = "v_cmp_gt_u32 s4, s3, v0; v_cndmask_b32 v3, 0x7fffffff, v1, s4; global_load_async_to_lds_b128 v3, v1, s[0:1]"
    assert found(f"{START} {copy}; {fill}; ds_store_b128 v9, v[4:7]") == expected


@pytest.mark.parametrize("arch", ["gfx942", "gfx950"])
def test_gfx9_counts_lds_in_lgkmcnt_and_copies_in_vmcnt(found, arch):
    start = "v_lshlrev_b32 v1, 2, v0; v_xor_b32 v2, 0x100, v1;"
    read = f"{start} ds_read_b32 v4, v2; {{}} s_barrier; ds_write_b32 v1, v0"
    assert found(read.format("s_waitcnt vmcnt(0);"), arch) == READ_RACE
    assert found(read.format("s_load_dword s4, s[0:1], 0; s_waitcnt lgkmcnt(1);"), arch) == READ_RACE
    assert found(read.format("s_waitcnt lgkmcnt(0);"), arch) == []
    copy = f"{start} v_readfirstlane_b32 s4, v1; s_mov_b32 m0, s4; global_load_lds_dword v1, s[0:1];"
    copy += "{} s_barrier; ds_read_b32 v4, v2"
    assert found(copy.format("s_waitcnt lgkmcnt(0);"), arch) == WRITE_RACE
    assert found(copy.format("s_waitcnt vmcnt(0);"), arch) == []


def test_gfx1201_has_split_barriers_too(found):
    body = f"{START} ds_store_b32 v1, v0; s_barrier_signal -1; s_wait_dscnt 0; s_barrier_wait -1; {READ}"
    assert found(body, "gfx1201") == WRITE_RACE


def test_a_write_between_the_signal_and_the_wait_follows_the_signal(found):
    body = f"{START} {READ} s_barrier_signal -1; ds_store_b32 v1, v0; s_barrier_wait -1"
    assert found(body) == [("lds-missing-barrier", "certain"), *READ_RACE]


def test_a_signal_may_take_its_id_from_m0(found):
    body = f"{START} s_mov_b32 m0, -1; {READ} s_barrier_signal m0; s_barrier_wait -1; ds_store_b32 v1, v0"
    assert found(body) == [("lds-read-at-barrier", "possible")]


def test_named_and_cluster_barriers_are_checked(found):
    for number in (1, -3):
        body = f"{START} {READ} s_barrier_signal {number}; s_barrier_wait {number}; ds_store_b32 v1, v0"
        assert found(body) == [("lds-read-at-barrier", "possible")]


def test_a_long_chain_of_barriers_that_can_be_skipped_is_still_sifted_by_address(found):
    def chain(offset):
        link = f"{READ} s_bitcmp1_b32 s2, {{0}}; s_cbranch_scc1 .L{{0}}; {BARRIER}"
        link += ".L{0}: ds_store_b32 v1, v0 offset:2048;"
        links = "".join(map(link.format, range(70)))
        return f"{START} {links} s_wait_dscnt 0; {READ} {BARRIER} ds_store_b32 v1, v0 offset:{offset}"

    assert found(chain(2048)) == []
    assert "lds-read-at-barrier" in dict(found(chain(0)))

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from regress.isa.flow.graph import Block, Graph

WMMA = "v_wmma_f32_16x16x32_f16 v[8:15], v[16:23], v[24:31], v[8:15];"
SIGNAL, WAIT = "s_barrier_signal -1;", "s_barrier_wait -1;"
USE = "v_add_f32 v3, v1, v1;"


def address_of(label):
    return f"s_get_pc_i64 s[4:5]; s_add_nc_u64 s[4:5], s[4:5], {label}@rel64+4;"


def call(label):
    return f"{address_of(label)} s_swap_pc_i64 s[30:31], s[4:5];"


def function(name, body):
    return f".type {name},@function; {name}: {body} s_set_pc_i64 s[30:31];"


def test_a_hazard_is_followed_into_and_out_of_a_call(found):
    hazard = [("register-use-before-wait", "certain")]
    assert found(f"ds_load_b32 v1, v0; {call('f')}", functions=function("f", USE)) == hazard
    assert found(f"{call('f')} {USE}", functions=function("f", "ds_load_b32 v1, v0;")) == hazard


def test_each_call_returns_to_its_own_caller(found):
    body = f"{call('f')} {USE} ds_load_b32 v1, v0; {call('f')} s_wait_dscnt 0"
    assert found(body, functions=function("f", "s_nop 0;")) == []


def test_a_deep_tree_of_calls_is_still_followed(check, monkeypatch):
    monkeypatch.setattr("regress.isa.flow.control_flow.MAX_COPIED_STEPS", 500)
    tree = "".join(function(f"f{n}", call(f"f{n + 1}") * 2) for n in range(40)) + function("f40", USE)
    report = check(f"ds_load_b32 v1, v0; {call('f0')}", functions=tree)
    assert (len(report.findings), report.unknowns) == (1, [])


def test_a_long_jump_is_followed(found):
    body = f"ds_load_b32 v1, v0; {address_of('far')} s_set_pc_i64 s[4:5]; s_wait_dscnt 0; far: {USE}"
    assert found(body) == [("register-use-before-wait", "certain")]


@pytest.mark.parametrize(
    ("body", "reason"),
    [
        (".long 0xffffffff", "cannot decode 0xFFFFFFFF"),
        (".long 0xcc350000; s_nop 0; s_nop 0; s_nop 0", "cannot decode 0xCC350000"),
        ("s_set_pc_i64 s[4:5]", "the target of `s_set_pc_i64 s[4:5]`"),
        ("s_swap_pc_i64 s[30:31], s[4:5]", "cannot be worked out"),
        ("s_branch 1000", "where no instruction starts"),
        ("s_code_end", "runs off the end"),
        ("ds_atomic_async_barrier_arrive_b64 v1", "barrier object in LDS"),
    ],
)
def test_what_cannot_be_followed_is_unknown(check, body, reason):
    report = check(body)
    assert report.status == "unknown"
    assert reason in report.unknowns[0]


def test_a_target_without_a_table_of_counters_is_unknown(check):
    assert check("s_nop 0", "gfx1100").status == "unknown"


def test_a_finding_before_an_undecoded_word_stands(check):
    report = check(f"ds_load_b32 v1, v0; {USE} .long 0xffffffff")
    assert (report.status, len(report.unknowns) > 0) == ("hazard", True)


@pytest.mark.parametrize(
    ("loop", "expected"),
    [
        (f"{WMMA} {SIGNAL} {WMMA * 2} {WAIT} {WMMA * 3}", [(1, 2, 3)]),
        (f"{WMMA * 4} {SIGNAL} {WAIT}", [(4, 0, 0)]),
        (f"{WMMA} {WAIT} {WMMA * 2} {SIGNAL} {WMMA * 3}", [(2, 4, 0)]),
        (f"{SIGNAL} {WAIT} {WMMA * 2} {SIGNAL} {WMMA} {WAIT}", [(0, 0, 2), (2, 1, 0)]),
        (f"{SIGNAL} {WAIT}", []),
    ],
)
def test_barriers_are_placed_among_the_matrix_instructions_of_their_loop(check, loop, expected):
    report = check(f"{WMMA} {SIGNAL} {WAIT} .Ltop: {loop} s_cbranch_scc1 .Ltop; {WMMA}")
    assert [(each.before, each.between, each.after) for each in report.barriers] == expected
    assert report.measures["exposed_barriers"] == (expected == [(4, 0, 0)])


def reachable(edges, start):
    seen = list(edges[start])
    for node in seen:
        seen += [after for after in set(edges[node]) if after not in seen]
    return set(seen)


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(
    st.integers(1, 9).flatmap(lambda n: st.lists(st.lists(st.integers(0, n - 1), max_size=2), min_size=n, max_size=n))
)
def test_loops_are_runs_of_blocks_in_any_graph(edges):
    graph = Graph([Block([], tuple(successors), label=node) for node, successors in enumerate(edges)])
    assert sorted(block.label for block in graph.blocks) == sorted(reachable(edges, 0) | {0})
    for number, block in enumerate(graph.blocks):
        assert [graph.blocks[after].label for after in block.successors] == edges[block.label]
        assert any(number in loop for loop in graph.loops) == (block.label in reachable(edges, block.label))
        for after in block.successors:
            assert after > number or any(loop.start == after and number in loop for loop in graph.loops)

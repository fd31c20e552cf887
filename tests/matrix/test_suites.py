from pathlib import Path

import pytest

SUITES = Path(__file__).parents[2] / "suites"


def failing(run):
    return {case for case, row in run.rows.items() if row["hits"]}


def test_mx_scale_fails_for_two_causes_and_the_report_states_them(regress):
    run = regress("run", SUITES / "mx-scale.toml", "--runner", "sim", "--toolchain", "llvm@22", "-k", "broken")
    assert run.code == 0
    assert "b_type = fp4" in run.out
    assert "b_type = bf16 and b_layout = col" in run.out


def test_mx_scale_fails_exactly_where_its_faults_are(regress):
    arguments = "--runner", "sim", "--toolchain", "llvm@23", "-k", "group=64", "--json"
    run = regress("run", SUITES / "mx-scale.toml", *arguments)
    faulty = {case for case in run.rows if "b_type=fp4" in case or "b_layout=col,b_type=bf16" in case}
    assert (run.code, len(run.rows)) == (0, 24)
    assert failing(run) == {case for case in faulty if "::broken" in case}


@pytest.mark.parametrize("toolchain", ["llvm@22", "llvm@23"])
def test_mx_gemm_is_flaky_in_every_type_until_it_drains(regress, toolchain):
    arguments = "--runner", "sim", "--toolchain", toolchain, "--repeat", 12, "--seed", 1, "--json"
    run = regress("run", SUITES / "mx-gemm.toml", *arguments)
    assert run.code == 0
    assert {case: row["verdict"] for case, row in run.rows.items()} == {
        f"mx-gemm::{name}[type={type}]": verdict
        for name, verdict in (("broken", "flaky"), ("mended", "pass"))
        for type in ("fp8", "fp6", "bf6", "fp4")
    }


ORDER_MATTERS = {
    f"wmma-accumulation::wmma[products={products},result={result}]"
    for products in ("cancelling", "overflowing")
    for result in ("f32", "bf16")
}


@pytest.mark.parametrize(("toolchain", "expected"), [("llvm@23", set()), ("one-by-one", ORDER_MATTERS)])
def test_wmma_accumulation_fails_only_one_by_one(regress, toolchain, expected):
    arguments = "--runner", "sim", "--toolchain", toolchain, "--json"
    run = regress("run", "wmma-accumulation.toml", *arguments, cwd=SUITES)
    assert (run.code, len(run.rows), failing(run)) == (0, 6, expected)


def test_a_gate_between_the_two_orders_rejects(regress):
    sides = "--baseline", "products-first", "--candidate", "one-by-one"
    gate = regress("gate", "wmma-accumulation.toml", *sides, "--runner", "sim", "--json", cwd=SUITES)
    assert (gate.code, gate.json["decision"]) == (1, "reject")
    assert {case for case, row in gate.rows.items() if row["change"] == "regressed"} == ORDER_MATTERS

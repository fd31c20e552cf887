from benchmarks import triton_agreement


def test_tritons_code_objects_agree_with_numpy(regress, python, tmp_path):
    suite = triton_agreement.write_suite(python, tmp_path)
    run = regress("run", suite, "--runner", "sim", "--repeat", 5, "--seed", 0, "--json")
    verdicts = {case: row["verdict"] for case, row in run.rows.items()}
    assert verdicts == {f"triton::{name}": "pass" for name in triton_agreement.LAUNCHES}

"""`regress run` and `replay` on kernels: real compilers, and the simulator."""

import shutil
import sqlite3

from regress.resources import shipped

SOURCE = """
extern "C" __global__ void fill(const int* in, int* out) {
#if BROKEN
  this does not compile
#endif
  out[threadIdx.x] = 2 * in[threadIdx.x];
}
extern "C" __global__ void race(const int* in, int* out) {
  __shared__ int cells[256];
  cells[threadIdx.x] = in[0];
  __syncthreads();
  out[threadIdx.x] = atomicAdd(&cells[0], 1);
}
"""
KERNEL = '[kernels.k]\nsource = "k.hip"\nflags = ["-DBROKEN={{ broken }}"]\n'


def case(name, entry="fill", block=32, broken="0", more=""):
    buffer = f'dtype = "int32", shape = [{block}]'
    args = f'[{{ name = "x", {buffer}, init = "random" }}, {{ name = "y", {buffer}, output = true }}]'
    launch = f'entry = "{entry}"\ngrid = [1]\nblock = [{block}]\nargs = {args}\nrepeat = 3'
    return f'[[cases]]\nname = "{name}"\nkernel = "k"\nparams = {{ broken = [{broken}] }}\n{launch}\n{more}\n'


def test_the_shipped_race_is_caught_by_both_compilers_and_replays(regress, tmp_path):
    matrix = ["--toolchain", "llvm@22", "--toolchain", "llvm@23"]
    done = regress("run", shipped("suites") / "lds-drain.toml", *matrix, "--seed", 1, "--json")
    launches = [row for row in done.json["results"] if row["runner"] == "sim"]
    assert done.code == 0
    assert [(row["verdict"], row["runs"]) for row in launches] == [("flaky", 20)] * 2 + [("pass", 20)] * 2
    hit = launches[0]["examples"][0]
    # Another cache, as on another machine: the artifact and the inputs are made again.
    again = regress("replay", hit["attempt"], "--json", env={"REGRESS_CACHE": str(tmp_path / "cache")})
    assert (again.code, again.json["same"], again.json["message"]) == (1, True, hit["message"])
    assert sqlite3.connect(tmp_path / "history.db").execute("SELECT count(*) FROM runs").fetchone() == (1,)


def test_cases_are_judged_each_in_its_own_way_and_a_build_error_stops_no_other(regress, tmp_path):
    (tmp_path / "k.hip").write_text(SOURCE)
    (tmp_path / "r.py").write_text("def twice(x):\n    print('chatter')\n    return {'y': 2 * x}")
    cases = case("steady", broken="0, 1") + case("unsteady", "race", 256)
    cases += case("varied", more='reference = "r.py:twice"\nvary_inputs = true') + case(
        "wave64", more='arch = "gfx950"'
    )
    (tmp_path / "s.toml").write_text(KERNEL + cases)
    done = regress("run", "s.toml", "--toolchain", "llvm@22", "--runner", "sim", "--seed", 1, "--json")
    assert done.code == 1
    assert {name[3:]: row["outcomes"] for name, row in done.rows.items()} == {
        "steady[broken=0]": {"pass": 3},
        "steady[broken=1]": {"build_error": 1},
        "unsteady[broken=0]": {"fail": 3},
        "varied[broken=0]": {"pass": 3},
        "wave64[broken=0]": {"skip": 1},
    }
    broken = done.rows["s::steady[broken=1]"]
    assert (broken["verdict"], broken["runs"], broken["interval"]) == ("error", 0, [0, 1])
    assert "k.hip:4:3: error" in broken["examples"][0]["message"]
    assert "no majority" in done.rows["s::unsteady[broken=0]"]["warnings"][0]


def test_a_kernel_without_a_reference_that_often_crashes_gets_a_measured_rate(regress, tmp_path):
    (tmp_path / "k.hip").write_text(
        'extern "C" __global__ void fill(const int* in, int* out) {\n'
        "  __shared__ volatile int index[32];\n"
        "  int t = threadIdx.x;\n"
        "  if (t < 32) { index[t] = t; out[t + 32] = 0; } else out[t - 32] = in[index[t - 32]];\n}"
    )
    (tmp_path / "s.toml").write_text(KERNEL + case("c", block=64))
    (row,) = regress("run", "s.toml", "--toolchain", "llvm@22", "-n", 50, "--seed", 5, "--json").json["results"]
    assert (row["verdict"], row["runs"], set(row["outcomes"])) == ("flaky", 50, {"pass", "crash"})


def test_a_ready_code_object_runs_and_a_truncated_one_is_refused(regress, tmp_path, compile_kernel):
    code = compile_kernel(SOURCE, "-DBROKEN=0")
    (tmp_path / "s.toml").write_text('kernels.k.code_object = "k.hsaco"\n' + case("c"))
    (tmp_path / "k.hsaco").write_bytes(code[: len(code) // 2])
    refused = regress("run", "s.toml", "--toolchain", "llvm@22")
    assert refused.code == 2
    assert "s.toml: case 'c[broken=0]'" in refused.err
    assert "k.hsaco" in refused.err
    assert not (tmp_path / "history.db").exists()
    (tmp_path / "k.hsaco").write_bytes(code)
    assert regress("run", "s.toml", "--toolchain", "llvm@22").code == 0


def test_resume_refuses_a_kernel_that_has_changed(regress, tmp_path):
    for name in ("suites/lds-drain.toml", "kernels/lds_pipeline.hip", "kernels/lds_pipeline.py"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        shutil.copy(shipped("suites").parent / name, tmp_path / name)
    command = ["run", "suites", "--toolchain", "llvm@22", "-k", "lds-drain::pipeline[drain=1]", "-n", 2]
    assert regress(*command, "--max-runs", 1).code == 3
    kernel = tmp_path / "kernels/lds_pipeline.hip"
    kernel.write_text("#undef DRAIN\n#define DRAIN 0\n" + kernel.read_text())
    refused = regress(*command, "--resume")
    assert (refused.code, "have changed (kernel)" in refused.err) == (2, True)

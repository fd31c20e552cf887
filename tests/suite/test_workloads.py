import struct

import ml_dtypes
import numpy as np
import pytest

from regress.engine.calibration import NO_MAJORITY, commonest_outputs
from regress.errors import InputError
from regress.isa.code_object import read_code_object
from regress.model import NO_TOOLCHAIN, Attempt, Job, Outcome, Request, Result
from regress.suite.data import make_workload, store_workload
from regress.suite.judging import commonest, expecting, judge
from regress.suite.loading import load_cases

SOURCE = """
struct Shape { char tag; double scale; const int* table; short rows; };
extern "C" __global__ __launch_bounds__(64) void mixed(char c, float* out, Shape shape, int n) {
  out[0] = c + shape.tag + shape.scale + shape.table[0] + shape.rows + n;
}
extern "C" __global__ void copy(const char* in, char* out) { out[threadIdx.x] = in[threadIdx.x]; }
"""
MIXED = """[
  { name = "c", dtype = "int8", value = -2 },
  { name = "out", dtype = "float32", shape = [1], output = true },
  { name = "shape", fields = [
    { name = "tag", dtype = "int8", value = 7 }, { name = "scale", dtype = "float64", value = 0.5 },
    { name = "table", dtype = "int32", shape = [4], init = "arange" }, { name = "rows", dtype = "int16", value = 300 },
  ] },
  { name = "n", dtype = "int32", value = 9 },
]"""


@pytest.fixture
def workload(tmp_path, compile_kernel):
    code = read_code_object(compile_kernel(SOURCE), "k.hip")
    (tmp_path / "k.hip").write_text(SOURCE)

    def make(args, entry="copy", reference=None, block=32, seed=0):
        keys = f'entry = "{entry}"\ngrid = 1\nblock = {block}\nargs = {args}\nparams = {{ bias = 3 }}\n'
        if reference:
            (tmp_path / "r.py").write_text("import numpy as np\n" + reference)
            keys += 'reference = "r.py:f"'
        (tmp_path / "s.toml").write_text(f'kernels.k.source = "k.hip"\n[[cases]]\nname = "c"\nkernel = "k"\n{keys}')
        return make_workload(load_cases([tmp_path / "s.toml"])[0], code, seed)

    return make


def pair(dtype="float32", shape=(4,), given='init = "arange"', judged=""):
    kind = f'dtype = "{dtype}", shape = {list(shape)}'
    return f'[{{ name = "x", {kind}, {given} }}, {{ name = "y", {kind}, output = true{judged and ", " + judged} }}]'


def outcome(workload, values, dtype="float32"):
    return judge(workload, {"y": np.array(values, dtype).tobytes()}).outcome


def test_arguments_lie_where_c_puts_them(workload):
    kernarg = workload(MIXED, "mixed").kernarg_with([0x1111, 0x2222])
    assert kernarg == struct.pack("<b7xQ b7xdQh6x i", -2, 0x1111, 7, 0.5, 0x2222, 300, 9)


@pytest.mark.parametrize(
    ("before", "after", "said"),
    [
        ('{ name = "n", dtype = "int32", value = 9 },', "", "takes 4 (a value of 1 bytes, a buffer,"),
        ('"int32", value = 9', '"int64", value = 9', "argument 4 of mixed is a value of 4 bytes"),
        ('"float32", shape = [1], output = true', '"int64", value = 5', "argument 2 of mixed is a buffer"),
        ('{ name = "tag", dtype = "int8", value = 7 }, ', "", "is a value of 24 bytes"),
        ("value = -2", "value = 200", "200 does not fit int8"),
        ("value = 9", "value = 9.5", "9.5 does not fit int32"),
    ],
)
def test_arguments_that_do_not_match_the_kernel_are_refused(workload, before, after, said):
    with pytest.raises(InputError) as caught:
        workload(MIXED.replace(before, after), "mixed")
    assert said in str(caught.value)


def test_a_block_beyond_the_launch_bounds_is_refused(workload):
    with pytest.raises(InputError, match="more than the 64"):
        workload(MIXED, "mixed", block=128)


def test_a_mismatch_gives_the_count_the_largest_error_and_both_values(workload):
    made = workload(pair(shape=(2, 3)), reference="def f(x, bias): return {'y': x + bias}")
    result = judge(made, {"y": np.array([3, 4, 5.5, 6, 7, 10], "float32").tobytes()})
    assert result.message.splitlines() == [
        "y: 2 of 6 elements differ; the largest error is 2",
        "  y[0, 2] = 5.5, expected 5.0",
        "  y[1, 2] = 10.0, expected 8.0",
    ]


def test_tolerances(workload):
    made = workload(
        pair(judged="rtol = 0.1, atol = 0.5"), reference="def f(): return np.array([0, 100, np.nan, np.inf])"
    )
    assert outcome(made, [0.5, 110, np.nan, np.inf]) is Outcome.PASS
    for wrong in (
        [0.6, 100, np.nan, np.inf],
        [0, 111, np.nan, np.inf],
        [0, np.nan, np.nan, np.inf],
        [0, 100, np.nan, 9],
    ):
        assert outcome(made, wrong) is Outcome.FAIL


def test_large_integers_are_compared_exactly(workload):
    made = workload(pair("int64", (1,)), reference="def f(): return np.array([2**60])")
    assert [outcome(made, [value], "int64") for value in (2**60, 2**60 + 1)] == [Outcome.PASS, Outcome.FAIL]


@pytest.mark.parametrize(("dtype", "answer"), [("float32", "np.nan"), ("uint8", "0xA5"), ("bfloat16", "np.nan")])
def test_an_unwritten_element_is_a_hit_even_where_the_answer_looks_like_poison(workload, dtype, answer):
    made = workload(pair(dtype), reference=f"def f(): return np.full(4, {answer})")
    result = judge(made, {"y": made.buffers[1].initial})
    assert "4 of 4 elements differ, 4 of them never written" in result.message


def test_calibration_takes_the_majority_and_still_sees_unwritten_elements(workload):
    made = workload(pair("int32"))
    usual, odd, other = ({"y": np.full(4, value, "int32").tobytes()} for value in (1, 2, 3))
    assert commonest(made, [odd, usual, usual, other, usual], 3) == usual
    assert commonest(made, [odd, usual, usual, other, odd], 3) is None
    idle = expecting(made, {"y": made.buffers[1].initial})
    assert judge(idle, {"y": idle.buffers[1].initial}).outcome is Outcome.FAIL


def test_calibration_runs_that_gave_no_output_do_not_make_it_unsteady(workload):
    request = Request(None, NO_TOOLCHAIN, "sim", {"workload": store_workload(workload(pair("int32")))})

    def found(*values):
        results = [Result(Outcome.PASS, outputs={"y": np.full(4, value, "int32").tobytes()}) for value in values]
        attempts = [Attempt(("c", ""), 0, 0, None, 0, 1, (each,)) for each in [*results, Result(Outcome.ERROR)]]
        return commonest_outputs(Job(request, ""), attempts, 3)

    assert (found(1, 1), found(1, 2)) == (None, NO_MAJORITY)


def test_an_empty_npy_file_is_refused(workload, tmp_path):
    np.save(tmp_path / "y.npy", np.zeros(0, "float32"))
    with pytest.raises(InputError, match="holds no elements"):
        workload('[{ name = "x", dtype = "int8", shape = [4] }, { name = "y", expect = "y.npy" }]')


def test_npy_files_give_type_shape_and_answer(workload, tmp_path):
    values = np.array([[1, 2], [3, 4]], ml_dtypes.bfloat16)
    np.save(tmp_path / "x.npy", np.asfortranarray(values.astype(">f4")))
    np.save(tmp_path / "y.npy", values)
    made = workload('[{ name = "x", file = "x.npy" }, { name = "y", dtype = "bfloat16", expect = "y.npy" }]')
    assert made.buffers[0].initial == struct.pack("<4f", 1, 2, 3, 4)
    assert [outcome(made, each, "bfloat16") for each in (values, values.T)] == [Outcome.PASS, Outcome.FAIL]


def test_a_truncated_npy_file_is_refused(workload, tmp_path):
    np.save(tmp_path / "x.npy", np.zeros(4, "float32"))
    (tmp_path / "x.npy").write_bytes((tmp_path / "x.npy").read_bytes()[:-3])
    with pytest.raises(InputError, match=r"x\.npy is not a whole"):
        workload(pair(given='file = "x.npy"'))


def test_random_inputs_follow_the_seed(workload):
    first, again, other = (workload(pair(given='init = "random"'), seed=seed).buffers[0].initial for seed in (0, 0, 1))
    assert first == again != other


@pytest.mark.parametrize(
    ("reference", "said"),
    [
        ("def f(x):\n    return 1 / 0", "r.py, line 3: ZeroDivisionError"),
        ("def g(x): pass", "has no function 'f'"),
        ("def f(xx): pass", "asks for 'xx', which the case lacks; did you mean 'x'?"),
        ("def f(x): pass", "must return a dict"),
        ("def f(x): return {'z': x}", "returns 'z', which is no output"),
        ("def f(x): return [[1], [1, 2]]", "gives no array"),
        ("def f(x): return x * 1j", "an array of real numbers is needed"),
        ("def f(x): return {}", "returns nothing for the output 'y'"),
        ("def f(x): return {'y': x[:2]}", "gives the shape [2], but the buffer's is [4]"),
    ],
)
def test_a_faulty_reference_is_named(workload, reference, said):
    with pytest.raises(InputError) as caught:
        workload(pair(), reference=reference)
    assert said in str(caught.value)


def test_a_reference_sees_its_helper_as_it_is_now(workload, tmp_path):
    for value in (1, 2):
        (tmp_path / "helper.py").write_text(f"VALUE = {value}")
        made = workload(pair(), reference="import helper\ndef f(): return np.full(4, helper.VALUE)")
        assert outcome(made, [value] * 4) is Outcome.PASS


def test_a_launch_without_outputs_is_no_pass(workload):
    assert judge(workload(pair().replace(", output = true", "")), {}).outcome is Outcome.ERROR

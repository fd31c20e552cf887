import subprocess

import pytest

from regress.errors import InputError
from regress.suite.loading import load_cases
from regress.suite.selection import selected

KERNEL = '[kernels.k]\nsource = "k.hip"\nflags = ["-DN={{ n }}"]\n'
LAUNCH = KERNEL + '[[cases]]\nname = "c"\nkernel = "k"\nparams = { n = [1] }\ngrid = [1]\nblock = [32]\n'
COMMAND = '[[cases]]\nname = "c"\ncommand = "true"\n'


@pytest.fixture
def load(tmp_path):
    (tmp_path / "k.hip").write_text("")

    def load(text, select=None):
        (tmp_path / "s.toml").write_bytes(text if isinstance(text, bytes) else text.encode())
        return load_cases([tmp_path / "s.toml"], select)

    return load


def test_params_multiply_into_ids_sorted_by_name(load):
    cases = load(COMMAND + 'params = { z = [1, 2], a = ["x"], on = true }')
    assert [case.id for case in cases] == ["s::c[a=x,on=true,z=1]", "s::c[a=x,on=true,z=2]"]


def test_a_lone_expression_keeps_its_type_and_others_become_text(load):
    [case] = load(LAUNCH.replace("grid = [1]", 'grid = ["{{ n * 3 }}", 2]').replace("n = [1]", "n = [2]"))
    assert case.body.grid == (6, 2, 1)
    assert case.body.kernel.flags == ("-DN=2",)


def test_a_case_overrides_the_top_of_the_file(load):
    first, second = load("repeat = 7\ntimeout = 3\n" + COMMAND + COMMAND.replace('"c"', '"d"') + "repeat = 2")
    assert (first.repeat, first.timeout, first.arch, second.repeat) == (7, 3, "gfx1250", 2)


@pytest.mark.parametrize("template", ["{{ v }}", "'{{ v }}'", '"{{ v }}"'])
@pytest.mark.parametrize("value", ["a b", "$(echo no); `echo no`", 'it\'s "so"', "", "{{ v }}"])
def test_a_param_stays_text_in_a_shell_line(load, template, value):
    [case] = load(f"[[cases]]\nname = 'c'\ncommand = '''printf [%s] {template} '''\nparams = {{ v = ['''{value}'''] }}")
    assert subprocess.check_output(case.body.line, shell=True, text=True) == f"[{value}]"


def test_crlf_and_a_byte_order_mark_change_nothing(load):
    text = LAUNCH + '[[cases]]\nname = "é"\ncommand = """\necho a\necho b"""\n'
    assert load(b"\xef\xbb\xbf" + text.replace("\n", "\r\n").encode()) == load(text)


def test_filecheck_keeps_its_own_braces(load):
    [case] = load(
        KERNEL + '[[cases]]\nname = "c"\nkernel = "k"\nparams = { n = 1 }\ncheck.filecheck = "CHECK: v{{[0-9]+}}"'
    )
    assert case.body.filecheck == "CHECK: v{{[0-9]+}}"
    assert case.deterministic


def test_a_copied_signature_need_not_be_a_regular_expression(load):
    signature = "fail: test_a.py: AssertionError `assert f(**kw)`"
    [case] = load(COMMAND + f"xfail = {{ reason = 'r', signature = '{signature}' }}")
    assert case.xfail[0].signature == signature


def test_a_case_can_switch_off_the_suites_races(load):
    cases = load("races = true\n" + LAUNCH + COMMAND.replace('"c"', '"d"') + "races = false")
    assert [case.races for case in cases] == [True, False]


def test_xfail_applies_to_the_params_that_it_names(load):
    cases = load(COMMAND + 'params = { n = [1, 2, 3] }\nxfail = [{ reason = "r", params = { n = [1, 3] } }]')
    assert [bool(case.xfail) for case in cases] == [True, False, True]


@pytest.mark.parametrize(
    ("text", "said"),
    [
        ("repaet = 3\n" + COMMAND, "unknown key 'repaet'; did you mean 'repeat'?"),
        (COMMAND + 'fail_no = "x"', "case 'c': unknown key 'fail_no'; did you mean 'fail_on'?"),
        (LAUNCH + 'args = [{ name = "a", dtpye = "int32" }]', "args[0]: unknown key 'dtpye'; did you mean 'dtype'?"),
        (LAUNCH + 'args = [{ name = "a", dtype = "float", shape = [1] }]', "no dtype 'float'; did you mean 'float"),
        (LAUNCH + 'args = [{ name = "a", file = "none.npy" }]', "argument 'a', file: there is no file"),
        (LAUNCH + 'args = [{ name = "a", dtype = "int32", shape = [1000000, 1000000] }]', "the limit for one case"),
        (LAUNCH.replace("k.hip", "kk.hip"), "kernel 'k', source: there is no file"),
        (LAUNCH.replace('kernel = "k"', 'kernel = "kk"'), "no kernel 'kk'; did you mean 'k'?"),
        (LAUNCH.replace("{{ n }}", "{{ nn }}"), "no param 'nn'; did you mean 'n'?"),
        (LAUNCH.replace("{{ n }}", "{{ n.__class__ }}"), "unsafe"),
        (LAUNCH.replace("{{ n }}", "{{ 9 ** 99999999 }}"), "longer than the limit"),
        (LAUNCH.replace("{{ n }}", "{{ n"), "never closes"),
        (LAUNCH.replace("[32]", "[2048]"), "more than a workgroup's 1,024"),
        (LAUNCH + 'fail_on = "x"', "`fail_on` has no meaning beside `kernel`"),
        (COMMAND + 'repeat = "many"', "repeat: expected integer, got string"),
        (COMMAND + "repeat = 0", "repeat: expected integer >= 1"),
        (COMMAND + 'fail_on = ["a("]', "is not a regular expression"),
        (COMMAND + 'fail_on = "\\d"', "single quotes"),
        (COMMAND + "params = { n = [] }", "give one or more"),
        (COMMAND + "params = { n = [1, 1] }", "two cases have the id 's::c[n=1]'"),
        (COMMAND + 'params = { n = [1] }\nxfail = [{ reason = "r", params = { n = 2 } }]', "n is never 2"),
        (
            COMMAND + "params = { " + ", ".join(f"p{i} = {list(range(10))}" for i in range(9)) + " }",
            "1,000,000,000 cases",
        ),
        ('[[cases]]\nname = "c"', "neither a `kernel` nor a `command`"),
        ("[[cases]\n", "line 1"),
        (COMMAND + "repeat\u00a0= 2", r"in 'repeat\xa0= 2'"),
        (LAUNCH.replace("k.hip", "~nobody-has-this-name/k.hip"), "source: there is no file"),
        (LAUNCH + 'args = [{ name = "a", dtype = "int32", shape = [1], expect = "" }]', "a file's name is empty"),
        (LAUNCH + 'reference = ""', "names no function"),
        (COMMAND + "timeout = inf", "timeout: inf and nan cannot be stored"),
        (COMMAND + "params = { x = [nan] }", "{{ name | float }}"),
        (COMMAND + f"params = {{ x = [{2**64}] }}", "more than 64 bits"),
        ('build = "{{ 1 }}"\n' + COMMAND, "build: expected"),
        (COMMAND + 'cwd = "a{{ 2 ** 20000 }}"', "4300 digits"),
        (COMMAND.encode("utf-16"), "save it as UTF-8"),
    ],
)
def test_a_fault_is_named_with_its_file(load, text, said):
    with pytest.raises(InputError, match=r"s\.toml") as caught:
        load(text)
    assert said in str(caught.value)


def test_a_folder_gives_its_suites_but_not_its_configuration(tmp_path):
    for name in ("a.toml", "deep/b.toml", "regress.toml", ".hidden/c.toml"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_text(COMMAND)
    assert [case.id for case in load_cases([tmp_path, tmp_path / "a.toml"])] == ["a::c", "b::c"]


@pytest.mark.parametrize("empty", ["empty.toml", "folder"])
def test_an_empty_suite_cannot_hide_behind_others(tmp_path, empty):
    (tmp_path / "s.toml").write_text(COMMAND)
    (tmp_path / "empty.toml").write_text("")
    (tmp_path / "folder").mkdir()
    assert load_cases([tmp_path / empty]) == []
    with pytest.raises(InputError, match=f"{empty}: it holds no cases"):
        load_cases([tmp_path / "s.toml", tmp_path / empty])


def test_an_infinite_scalar_can_come_from_a_param(load):
    scalar = 'args = [{ name = "a", dtype = "float32", value = "{{ n | float }}" }]'
    [case] = load(LAUNCH.replace("n = [1]", 'n = ["-inf"]') + scalar)
    assert case.body.args[0].value == float("-inf")


IDS = ["s::gemm[size=1]", "s::gemm[size=16]", "s::gemm", "s::sort[batch_size=1]", "repeat::sh -c 'a or (b'"]


@pytest.mark.parametrize(
    ("expression", "picked"),
    [
        ("GEMM", [0, 1, 2]),
        ("size=1", [0]),
        ("gemm and not size=16", [0, 2]),
        ("sort or (gemm and size=16)", [1, 3]),
        ("s::gemm", [2]),
        ("repeat::sh -c 'a or (b'", [4]),
        ("nothing", []),
    ],
)
def test_selection(expression, picked):
    assert selected(expression, IDS) == {IDS[index] for index in picked}


@pytest.mark.parametrize("expression", ["a and", "(a", "a )", "or"])
def test_a_malformed_selection_is_refused(expression):
    with pytest.raises(InputError, match="-k"):
        selected(expression, IDS)

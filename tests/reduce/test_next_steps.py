import shlex

from tests.conftest import ROOT


def test_a_bisect_prints_the_reduce_command_with_the_bad_compiler_first(regress):
    suite = ROOT / "suites/mfma-convergence.toml"
    case = "mfma-convergence::scaled-mfma[shape=mfma_16x16x128]"
    found = regress(
        "bisect", "toolchains", "llvm@22", "llvm@23", "--find", "fix", "--suite", suite, "-k", case, "--json"
    )
    compilers = ["--toolchain", "llvm@22", "--baseline", "llvm@23"]
    assert shlex.split(found.json["reduce_command"]) == [
        "regress",
        "reduce",
        str(suite),
        "-k",
        case,
        *compilers,
        "--out",
        "bug",
    ]

import pytest

from tests.sim.harness import ROOT

SUITE = ROOT / "suites/lds-drain.toml"


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ('acumulate = "one-by-one"', "did you mean 'accumulate'?"),
        ('accumulate = "product-first"', "did you mean 'products-first'?"),
        ("accumulate = 1", "choose from one-by-one, products-first"),
    ],
)
def test_a_bad_setting_is_refused_before_anything_runs(regress, llvm, tmp_path, setting, words):
    config = f'[toolchains.mine]\npath = "{llvm(22).compiler}"\nrunner_settings.sim.{setting}\n'
    (tmp_path / "regress.toml").write_text(config)
    done = regress("run", SUITE, "--toolchain", "mine")
    assert done.code == 2
    assert "toolchain mine" in done.err
    assert words in done.err


def test_an_instruction_that_is_not_modelled_gives_no_answer(regress, tmp_path):
    (tmp_path / "k.hip").write_text("__global__ void k(unsigned* x) { *x = __builtin_amdgcn_prng_b32(*x); }")
    (tmp_path / "s.toml").write_text(
        '[kernels.k]\nsource = "k.hip"\n[[cases]]\nname = "k"\nkernel = "k"\ngrid = [1]\nblock = [1]\n'
        'args = [{ name = "x", dtype = "uint32", shape = [1], init = "zeros", output = true }]\n'
    )
    done = regress("run", "s.toml", "--toolchain", "llvm@22", "--repeat", 2)
    assert done.code == 3
    assert "does not model v_prng_b32" in done.out

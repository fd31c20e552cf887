import pytest

from tests.sim.random_kernels import compare, kernel_source


@pytest.mark.parametrize(
    ("version", "level", "seeds"),
    [(22, 3, range(8)), (23, 2, range(8, 16)), (22, 1, range(16, 20)), (23, 0, range(20, 22))],
)
def test_random_kernels_give_the_hosts_bits(version, level, seeds):
    results, _ = compare(seeds, version, level)
    assert {seed: result.message for seed, result in results.items() if result.outcome != "pass"} == {}


def test_a_seed_always_gives_the_same_kernel():
    assert kernel_source(5) == kernel_source(5) != kernel_source(6).replace("k6", "k5")

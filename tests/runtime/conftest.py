import functools

import pytest

from tests.runtime.running import Simulator, build


@pytest.fixture(scope="session")
def program(llvm, tmp_path_factory):
    """`program("calls.hip")` is the executable."""
    return functools.cache(lambda source, *flags: build(source, llvm(22), tmp_path_factory.mktemp("bin"), *flags))


@pytest.fixture
def simulate(llvm, tmp_path):
    return Simulator(llvm(22).objdump, tmp_path)

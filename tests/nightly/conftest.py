from pathlib import Path

import pytest

from tests.tools import googletest_program


@pytest.fixture(scope="session")
def program():
    return googletest_program(Path(__file__).parent / "library_test.cpp")


@pytest.fixture
def night(regress, program):
    """Repeats the test program with those faults."""

    def run(mode, *options, seed=1, count=20):
        words = "repeat", "-n", count, "--seed", seed, "--name", "lib", *options
        return regress(*words, "--", program, env={"MODE": mode})

    return run

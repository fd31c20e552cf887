from pathlib import Path

import pytest

from regress.engine.events import Listener
from regress.engine.planning import Planner
from regress.engine.settings import Settings
from regress.model import Device, Turn
from regress.runners.command.executable import line_of
from regress.runners.command.runner import CommandRunner
from regress.suite.adhoc import program_case
from regress.suite.source_flags import NO_FLAGS

SOURCES = Path(__file__).parent / "sources"
REVERSE, CARELESS = SOURCES / "reverse.hip", SOURCES / "careless.hip"


def plan(case, toolchain, **settings):
    [job] = Planner(Settings(**settings), Listener()).plan([case], toolchain, "side")
    return job


def attempt(job, seed=1, tests=()):
    """The results of one attempt, by test."""
    assert job.settled is None, job.settled.log
    return {result.test: result for result in CommandRunner().run(job.request, Turn(seed, Device("host"), tests))}


@pytest.fixture(scope="session")
def careless(llvm):
    """The path of that program, built for the simulator."""
    return line_of(plan(program_case(CARELESS, NO_FLAGS), llvm(22), simulate=True).request)[0]

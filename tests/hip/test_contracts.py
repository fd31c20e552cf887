import pytest

from regress import testing
from regress.testing import silicon
from tests.hip import stand_in


class TestSim(testing.KernelRunnerContract):
    runner = "sim"
    toolchain = "llvm@22"


class TestCommand(testing.CommandRunnerContract):
    runner = "command"


@pytest.fixture(scope="class")
def on_the_stand_in(stand_in_root, tmp_path_factory, llvm):
    with pytest.MonkeyPatch.context() as patch:
        for name, value in stand_in.Host(stand_in_root, tmp_path_factory.mktemp("gpu"), llvm(22).objdump).env.items():
            patch.setenv(name, value)
        yield


@pytest.mark.usefixtures("on_the_stand_in")
class TestHipOnTheStandIn(silicon.TestHipRunner):
    toolchain = "llvm@22"

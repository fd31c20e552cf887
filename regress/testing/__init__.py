"""The tests that every runner must pass, as pytest classes. Public: subclass one, and name your runner.

class TestMyRunner(CommandRunnerContract):
    runner = "mine"
"""

import pytest

pytest.register_assert_rewrite("regress.testing.commands", "regress.testing.kernels")

from regress.testing.commands import CommandRunnerContract  # noqa: E402
from regress.testing.kernels import KernelRunnerContract  # noqa: E402

__all__ = ["CommandRunnerContract", "KernelRunnerContract"]

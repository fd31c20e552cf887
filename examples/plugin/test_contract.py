"""What every runner of commands must do. Install the plugin, then run pytest on this file."""

from regress.testing import CommandRunnerContract


class TestOneCoreRunner(CommandRunnerContract):
    runner = "one-core"

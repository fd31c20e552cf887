"""The `regress` command. It loads a subcommand only when that is asked for, so that it starts quickly."""

import io
import signal
import sys
from importlib import import_module
from itertools import pairwise
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from regress.errors import ExitCode, RegressError, suggestion

_COMMANDS = {
    "Measure": {
        "repeat": "How often does this command fail? No suite is needed.",
        "run": "Run suites of kernels and commands, and give their hit rates.",
        "amplify": "Find the params that hit soonest.",
        "check": "Look for hazards in machine code, with no GPU.",
    },
    "Decide": {
        "compare": "Does one command fail more often than another?",
        "gate": "Accept or reject a new toolchain.",
        "bisect": "Find the commit, toolchain or compiler pass that did it.",
    },
    "Look back": {
        "history": "List the stored hit rates.",
        "show": "Print all that is stored of one attempt.",
        "replay": "Run one attempt again, with the same seed.",
        "dashboard": "Write the database as a static site.",
        "import": "Store result files, saved logs or another database.",
        "prune": "Drop old logs and artifacts, and keep the counts.",
    },
    "Set up": {
        "init": "Write a working example suite.",
        "toolchain": "List, download and remove compilers.",
        "doctor": "Say what was found, what is missing and how to get it.",
    },
}
_SUMMARIES = {name: summary for section in _COMMANDS.values() for name, summary in section.items()}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_SUMMARIES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _SUMMARIES:
            if ctx.resilient_parsing:
                return None
            ctx.fail(f"there is no command {cmd_name!r}; {suggestion(cmd_name, _SUMMARIES)}")
        command: click.Command = import_module(f"regress.cli.{cmd_name.replace('import', 'import_')}").command
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        for title, section in _COMMANDS.items():
            with formatter.section(title):
                formatter.write_dl([(f"{name:9}", summary) for name, summary in section.items()])

    def shell_complete(self, ctx: click.Context, incomplete: str) -> list[CompletionItem]:
        names = [CompletionItem(name, help=text) for name, text in _SUMMARIES.items() if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=_LazyGroup, context_settings={"help_option_names": ["-h", "--help"], "max_content_width": 110})
@click.version_option(package_name="gpu-regress")
def cli() -> None:
    """Hit rates, compiler-bump gates and bisection for GPU kernels that fail only sometimes.

    Exit codes: 0 as expected, 1 a finding, 2 bad input, 3 no answer, 4 a broken machine, 130 interrupted.
    """


def main() -> NoReturn:
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # How a CI system cancels a job.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # A report is worth more than its accents.
    try:
        sys.exit(cli.main(_words(), prog_name="regress", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(ExitCode.BAD_INPUT)
    except click.UsageError as error:
        hint = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
        _fail(error.format_message().rstrip(".") + hint, ExitCode.BAD_INPUT)
    except click.ClickException as error:
        _fail(error.format_message(), ExitCode.BAD_INPUT)
    except (click.Abort, KeyboardInterrupt):
        _fail("interrupted; what finished is stored", ExitCode.INTERRUPTED)
    except RegressError as error:
        _fail(str(error), error.exit_code)
    except UnicodeEncodeError as error:
        _fail(
            f"{error.object!r} is not valid UTF-8 text; rename it, or reach it through a script",
            ExitCode.BAD_INPUT,
        )
    except OSError as error:
        _fail(f"{error.filename}: {error.strerror}" if error.filename else str(error), ExitCode.BROKEN)
    except Exception as error:
        # Python's own exit code for this is 1, which would read as a finding.
        sys.excepthook(type(error), error, error.__traceback__)
        _fail(f"a fault in regress itself: {type(error).__name__}: {error}", ExitCode.BROKEN)


def _words() -> list[str]:
    words = sys.argv[1:]
    if not any(word.startswith("--resume") for word in words):
        return words
    from regress.cli.resuming import completed

    return completed(cli, words)


def _fail(message: str, code: int) -> NoReturn:
    from regress.reports.formats import json_object
    from regress.reports.text import printable

    message = printable(message)
    click.echo(f"regress: {message}", err=True)
    ours = sys.argv[: sys.argv.index("--")] if "--" in sys.argv else sys.argv
    if "--json" in ours or "--format=json" in ours or ("--format", "json") in pairwise(ours):
        click.echo(json_object({"error": message}))
    sys.exit(code)

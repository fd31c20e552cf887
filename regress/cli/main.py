"""The `regress` command. It loads a subcommand only when that is asked for, so that it starts quickly."""

import errno
import io
import signal
import sys
from contextlib import suppress
from importlib import import_module
from itertools import pairwise
from pathlib import Path
from typing import NoReturn

import click
from click.shell_completion import CompletionItem

from regress.cli.streams import protect_standard_streams
from regress.errors import ExitCode, RegressError, suggestion

_COMMANDS = {
    "Measure": {
        "repeat": "How often does this command fail? No suite is needed.",
        "run": "Run suites of kernels and commands, and give their hit rates.",
        "simulate": "Run a HIP file or a command once on a simulated gfx1250.",
        "amplify": "Find the params that reproduce a failure soonest.",
        "check": "Look for hazards in machine code, with no GPU.",
    },
    "Decide": {
        "compare": "Does one command fail more often than another?",
        "gate": "Accept or reject a new toolchain.",
        "bisect": "Find the commit, toolchain or compiler pass that caused a change.",
    },
    "Report": {
        "reduce": "Shrink a failure to a few lines of LLVM IR, with a report to file.",
        "export": "Write a reproducer of one attempt that needs no regress.",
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
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # CI systems cancel a job with SIGTERM.
    protect_standard_streams()
    words = sys.argv[1:]
    try:
        if any(word.startswith("--resume") for word in words):
            from regress.cli.resuming import complete_command_line

            words = complete_command_line(cli, words)
        sys.exit(cli.main(list(words), prog_name="regress", standalone_mode=False) or 0)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(ExitCode.BAD_INPUT)
    except (Exception, KeyboardInterrupt) as error:
        _fail(error, words)


def _explain(error: BaseException, db: str | None) -> tuple[str, ExitCode]:
    match error:
        case click.UsageError():
            hint = f" (see `{error.ctx.command_path} --help`)" if error.ctx else ""
            return error.format_message().rstrip(".") + hint, ExitCode.BAD_INPUT
        case click.ClickException():
            return error.format_message(), ExitCode.BAD_INPUT
        case click.Abort() | KeyboardInterrupt():
            return "interrupted; what finished is stored", ExitCode.INTERRUPTED
        case RegressError():
            return str(error), error.exit_code
        case UnicodeEncodeError():
            message = f"{error.object!r} is not valid UTF-8 text; rename it, or reach it through a script"
            return message, ExitCode.BAD_INPUT
        case OSError():
            code = ExitCode.BAD_INPUT if error.errno in (errno.ENAMETOOLONG, errno.ELOOP) else ExitCode.BROKEN
            return f"{error.filename}: {error.strerror}" if error.filename else str(error), code
        case MemoryError():
            return "there is not enough memory; free some, or try a smaller -j", ExitCode.BROKEN
    if damage := _damage_in(db):
        return damage, ExitCode.BAD_INPUT
    sys.excepthook(type(error), error, error.__traceback__)
    # Python's own exit code would be 1, which reads as a finding.
    return f"a fault in regress itself: {type(error).__name__}: {error}", ExitCode.BROKEN


def _damage_in(db: str | None) -> str | None:
    """Checking every row takes too long for each command, so it is done only once something has gone wrong."""
    from regress.db.database import Database, database_path

    try:
        with Database(database_path(db), snapshot=True) as database:
            database.check_integrity()
    except RegressError as error:
        return str(error)
    return None


def _fail(error: BaseException, words: list[str]) -> NoReturn:
    from regress.cli.command_line import find_command, split_options
    from regress.cli.output import replace_old_reports
    from regress.reports.formats import json_object
    from regress.reports.text import printable

    path, command = find_command(cli, words)
    given = {part.name: part.words[-1] for part in split_options(command, words[len(path) :])}
    message, code = _explain(error, given.get("db"))
    message = printable(message)
    click.echo(f"regress: {message}", err=True)
    # With an argument missing, what follows --junit may have been meant as the input: `regress import --junit a.xml`.
    if not (isinstance(error, click.MissingParameter) and isinstance(error.param, click.Argument)):
        files = {name: Path(file) for name, file in given.items() if name in ("markdown", "junit", "csv")}
        replace_old_reports(files, f"regress: {message}", code)
    ours = words[: words.index("--")] if "--" in words else words
    if "--json" in ours or "--format=json" in ours or ("--format", "json") in pairwise(ours):
        with suppress(OSError):
            click.echo(json_object({"error": message}))
    sys.stdout = io.StringIO()  # If a report is stuck in a full disk, Python would retry at exit, and exit with 120.
    sys.exit(code)

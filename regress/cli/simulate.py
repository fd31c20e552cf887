import os
import secrets
import signal
import subprocess
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from regress.cli import options
from regress.engine.seeds import SEED_BITS
from regress.errors import ExitCode, InputError
from regress.model import NO_TOOLCHAIN, Outcome, Request, Result
from regress.suite.source_flags import NO_FLAGS, SourceFlags

if TYPE_CHECKING:
    from regress.hip_runtime.report import Report


@click.command("simulate", context_settings={"allow_interspersed_args": True})
@click.argument("words", metavar="FILE.hip [-- ARGS...] | -- COMMAND...", nargs=-1, required=True)
@click.option(
    "--seed", type=click.IntRange(0, 2**63 - 1), metavar="S", help="The attempt's own seed, as `regress show` gives it."
)
@options.races_option
@click.option("--toolchain", metavar="T", help="Builds the source. [default: the newest found]")
@options.source_options
def command(
    words: tuple[str, ...], seed: int | None, races: bool, toolchain: str | None, source_flags: SourceFlags
) -> int:
    """Run a HIP source or a command once on a simulated gfx1250. Nothing is stored.

    Its input, output and exit status pass through. A kernel's fault makes the status 1, and something that the
    simulator does not model makes it 3.
    """
    planned = _plan(words, races, toolchain, source_flags)
    if isinstance(planned, Result):
        click.echo(planned.log or planned.message, err=True)
        return ExitCode.FINDING
    seed = secrets.randbits(SEED_BITS) if seed is None else seed
    status, report = _run(planned, seed)
    _print_report(report, seed)
    return _exit_code(report, races) or status


def _plan(words: Sequence[str], races: bool, spec: str | None, flags: SourceFlags) -> Request | Result:
    """The request to run, or the source's build error."""
    from regress.engine.events import Listener
    from regress.engine.planning import Planner
    from regress.engine.settings import Settings
    from regress.suite.adhoc import command_case, is_program_file, program_case
    from regress.toolchains.resolve import default_toolchain, resolve_toolchain

    if is_program_file(words[0]):
        case = program_case(Path(words[0]), flags, words[1:])
        toolchain = resolve_toolchain(spec) if spec else default_toolchain()
    elif flags != NO_FLAGS:
        raise click.UsageError("--flags and --compile-commands are for a FILE.hip, not for a command")
    else:
        case, toolchain = command_case(words), resolve_toolchain(spec) if spec else NO_TOOLCHAIN
    [job] = Planner(Settings(simulate=True, races=races), Listener()).plan([case], toolchain, toolchain.name)
    return job.settled or job.request


def _run(request: Request, seed: int) -> tuple[int, "Report"]:
    from regress.hip_runtime.environment import REPORT_FOLDER
    from regress.hip_runtime.report import read_report
    from regress.runners.command.executable import line_of
    from regress.runners.command.simulation import simulation_variables

    argv = [*request.toolchain.launcher, *line_of(request)]
    env = os.environ | request.env
    env |= simulation_variables(request.toolchain, request.case.races, env)
    env.pop("PYTEST_CURRENT_TEST", None)  # As in a stored attempt: the name of an outer test would change the seeds.
    with tempfile.TemporaryDirectory(prefix="regress-hip-") as folder:
        # Ctrl-C is the command's own to handle, as it may be a debugger.
        signal.signal(signal.SIGINT, lambda *_: None)
        try:
            status = subprocess.run(argv, env=env | {"REGRESS_SEED": str(seed), REPORT_FOLDER: folder}).returncode
        except OSError as error:
            raise InputError(f"cannot start {argv[0]}: {error.strerror}") from error
        return status if status >= 0 else 128 - status, read_report(Path(folder))


def _print_report(report: "Report", seed: int) -> None:
    from regress.reports.text import printable
    from regress.runners.command.simulated_results import refusal_text

    # The runtime has announced each event by its first line.
    for message in dict.fromkeys(event.message for event in report.events if "\n" in event.message):
        click.echo(printable(f"regress: {message}"), err=True)
    for text in dict.fromkeys(map(refusal_text, report.unread_refusals)):
        click.echo(printable(f"regress: {text}"), err=True)
    launches = "1 launch" if report.launches == 1 else f"{report.launches:,} launches"
    click.echo(f"regress: simulated {launches} on a gfx1250, with --seed {seed}", err=True)


def _exit_code(report: "Report", races: bool) -> ExitCode | None:
    from regress.runners.command.simulated_results import OUTCOME_OF_EVENT

    fault = next((event for event in report.events if event.kind != "race"), None)
    if fault is None:
        return ExitCode.FINDING if races and report.events else None
    if fault.kind == "machine":
        return ExitCode.BROKEN
    return ExitCode.NO_ANSWER if OUTCOME_OF_EVENT[fault.kind] is Outcome.ERROR else ExitCode.FINDING

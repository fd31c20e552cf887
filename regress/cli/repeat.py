import os
import shlex
import shutil
from typing import Any

import click

from regress.cli import options
from regress.cli.output import Output, session_with_progress
from regress.engine.settings import Settings
from regress.errors import InputError
from regress.rates.stopping import StoppingRule
from regress.suite.subsets import Subset


@click.command("repeat", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True)
@options.test_option
@options.no_select_option
@options.only_new_option
@options.stopping_options
@options.max_runs_option
@options.command_options
@options.toolchains_option
@options.engine_options
@options.output_options
def command(
    words: tuple[str, ...],
    subset: Subset,
    only_new: bool,
    rule: StoppingRule,
    max_runs: int | None,
    command_keys: dict[str, Any],
    toolchains: tuple[str, ...],
    settings: Settings,
    output: Output,
) -> None:
    """How often does this command fail? It needs no suite and no compiler.

    A hit is a non-zero exit, a crash, a timeout, or output that says the results are wrong. Each attempt gets its own
    $REGRESS_SEED. For a pipeline, use: -- sh -c '...'
    """
    from regress.history.review import reviewed
    from regress.rates.measuring import measure
    from regress.reports.rates import run_report
    from regress.suite.adhoc import command_case

    if len(words) == 1 and " " in words[0] and shutil.which(words[0]) is None and not os.path.exists(words[0]):
        raise InputError(
            f"the program {words[0]!r} was not found; for a shell line, write -- sh -c {shlex.quote(words[0])}"
        )
    case = command_case(words, **command_keys)
    with session_with_progress("repeat", settings) as session:
        summary = measure(session, subset.of([case]), toolchains, rule, max_runs)
    output.deliver(run_report(reviewed(summary, only_new=only_new)))

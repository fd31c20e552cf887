"""What `gate` and `compare` share."""

import shlex
from collections.abc import Callable
from typing import TYPE_CHECKING, Any, NoReturn

import click

from regress.cli.command_line import words_after_dashes
from regress.cli.output import Output, session_with_progress
from regress.cli.values import COUNT, RATE
from regress.engine.settings import Settings
from regress.gate.summary import GateOptions, Row

if TYPE_CHECKING:
    from regress.gate.driver import GateSide

_DEFAULT = GateOptions()
# The command that confirms a suspect starts a new run, and must not overwrite this run's reports.
_NOT_REPEATED = frozenset({"resume", "seed", "budget", "as_json", "format_name", "markdown", "junit"})

tolerance_option = click.option(
    "--tolerance",
    type=RATE,
    default=_DEFAULT.tolerance,
    metavar="10%",
    help="The rise in a hit rate that must be excluded, in points.",
)
metric_threshold_option = click.option(
    "--metric-threshold",
    type=RATE,
    default=_DEFAULT.metric_threshold,
    metavar="5%",
    help="How much worse a metric may get, where its suite does not say.",
)
max_runs_option = click.option(
    "--max-runs",
    type=COUNT,
    default=_DEFAULT.max_runs,
    show_default=True,
    metavar="N",
    help="The most attempts on each side, for each case.",
)


def deliver_gate(
    kind: str,
    sides: "tuple[GateSide, GateSide]",
    options: GateOptions,
    settings: Settings,
    output: Output,
    selection: Callable[[Row], dict[str, Any]] | None = None,
) -> NoReturn:
    """`selection` gives the options that narrow this command to one row."""
    from regress.gate.driver import run_gate
    from regress.reports.gate import gate_report

    def rerun_command(row: Row, finer: GateOptions) -> str:
        return _same_command(
            tolerance=finer.tolerance, max_runs=finer.max_runs, **(selection(row) if selection else {})
        )

    with session_with_progress(kind, settings) as session:
        report = gate_report(run_gate(session, *sides, options, rerun_command), [side.toolchain for side in sides])
        session.finish(report.data)
    output.deliver(report)


def _same_command(**changes: Any) -> str:
    """The command line that the user typed, with these options changed."""
    context = click.get_current_context()
    words = context.command_path.split()
    for parameter in context.command.params:
        name = parameter.name or ""
        typed = context.get_parameter_source(name) is click.core.ParameterSource.COMMANDLINE
        if name in changes or (typed and name not in _NOT_REPEATED):
            words += _spelled(parameter, changes.get(name, context.params[name]))
    command = words_after_dashes()
    return shlex.join([*words, "--", *command] if command else words)


def _spelled(parameter: click.Parameter, value: Any) -> list[str]:
    if value is None:
        return []
    if isinstance(value, bool):
        return (parameter.opts if value else parameter.secondary_opts)[:1]
    if isinstance(value, tuple):
        return [word for each in value for word in _spelled(parameter, each)]
    text = f"{100 * value:g}%" if parameter.type is RATE else str(value)
    return [parameter.opts[0], text] if isinstance(parameter, click.Option) else [text]

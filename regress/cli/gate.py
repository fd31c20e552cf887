import click

from regress.cli import gating, options
from regress.cli.output import Output
from regress.engine.settings import Settings
from regress.gate.summary import GateOptions
from regress.suite.source_flags import SourceFlags


@click.command("gate")
@options.suites_argument
@click.option("--baseline", metavar="T", required=True, help="The toolchain in use: a name, a path, or llvm@22.")
@click.option("--candidate", metavar="T", required=True, help="The toolchain that would replace it.")
@options.select_option
@options.source_options
@gating.tolerance_option
@gating.metric_threshold_option
@gating.max_runs_option
@options.engine_options
@options.output_options
def command(
    suites: tuple[str, ...],
    baseline: str,
    candidate: str,
    select: str | None,
    source_flags: SourceFlags,
    tolerance: float,
    metric_threshold: float,
    max_runs: int,
    settings: Settings,
    output: Output,
) -> None:
    """Accept or reject a new toolchain: exit 0 accepts, 1 rejects, and 3 is inconclusive.

    Each case runs on both in interleaved pairs, until a regression is shown or a rise as large as the
    tolerance is excluded. A known flake does not block. The chance of any false alarm is at most 5%.
    """
    from regress.gate.driver import GateSide
    from regress.suite.loading import load_cases
    from regress.toolchains.resolve import check_spelling, resolve_toolchain

    cases = load_cases(suites, select, source_flags)
    for spelling in (baseline, candidate):
        check_spelling(spelling)
    before, after = resolve_toolchain(baseline), resolve_toolchain(candidate)
    sides = GateSide(before.name, cases, before), GateSide(after.name, cases, after)
    gate_options = GateOptions(tolerance, max_runs, metric_threshold)
    gating.deliver_gate("gate", sides, gate_options, settings, output, lambda row: {"select": row.case})

import click

from regress.cli import options
from regress.cli.output import Output, session_with_progress
from regress.engine.settings import Settings
from regress.rates.stopping import StoppingRule
from regress.suite.source_flags import SourceFlags
from regress.suite.subsets import Subset


@click.command("run")
@options.suites_argument
@options.toolchains_option
@options.select_option
@options.source_options
@options.subset_options
@options.only_new_option
@options.stopping_options
@options.max_runs_option
@options.engine_options
@options.output_options
def command(
    suites: tuple[str, ...],
    toolchains: tuple[str, ...],
    select: str | None,
    source_flags: SourceFlags,
    subset: Subset,
    only_new: bool,
    rule: StoppingRule,
    max_runs: int | None,
    settings: Settings,
    output: Output,
) -> None:
    """Run suites of kernels and commands, and give each case's hit rate with its interval.

    A HIP source with a main() is a suite of one case. It runs on a matching GPU, or else simulated.

    Each case runs as often as its suite says, unless a stopping rule is given. --budget alone runs until the time is
    up. With no --toolchain, the newest usable one found is taken.
    """
    from regress.history.review import reviewed
    from regress.rates.measuring import measure
    from regress.reports.rates import run_report
    from regress.suite.loading import load_cases

    cases = subset.of(load_cases(suites, select, source_flags))
    with session_with_progress("run", settings) as session:
        summary = measure(session, cases, toolchains, rule, max_runs)
    output.deliver(run_report(reviewed(summary, only_new=only_new, shards=subset.shards)))

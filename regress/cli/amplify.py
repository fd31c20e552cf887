import click

from regress.cli import options
from regress.cli.output import Output, session_with_progress
from regress.cli.values import COUNT
from regress.engine.settings import Settings
from regress.suite.source_flags import SourceFlags


@click.command("amplify")
@options.suites_argument
@options.select_option
@options.source_options
@click.option("--toolchain", metavar="T", help="A name, a path, or llvm@22. [default: the newest found]")
@click.option(
    "--max-runs",
    type=COUNT,
    default=200,
    show_default=True,
    metavar="N",
    help="The most attempts for each case, and again for measuring the winner.",
)
@options.engine_options
@options.output_options
def command(
    suites: tuple[str, ...],
    select: str | None,
    source_flags: SourceFlags,
    toolchain: str | None,
    max_runs: int,
    settings: Settings,
    output: Output,
) -> None:
    """Which params hit soonest? Exit 0 names a reproducer, and 3 finds none.

    The cases compete for hits per second, and the slow ones are dropped early. The winner is then measured again.
    """
    from regress.amplify.driver import amplify
    from regress.rates.measuring import plan_matrix
    from regress.reports.amplify import amplify_report
    from regress.suite.loading import load_cases

    cases = load_cases(suites, select, source_flags)
    # A static check hits at once and every time, but reproduces nothing.
    cases = [case for case in cases if not case.is_static] or cases
    with session_with_progress("amplify", settings) as session:
        jobs = plan_matrix(session, cases, [toolchain] if toolchain else [])
        report = amplify_report(amplify(session, jobs, max_runs), suites, settings.runner)
        session.finish(report.data)
    output.deliver(report)

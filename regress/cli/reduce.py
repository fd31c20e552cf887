from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output
from regress.cli.values import DURATION
from regress.suite.source_flags import SourceFlags


@click.command("reduce")
@options.suites_argument
@options.select_option
@click.option("--toolchain", metavar="T", help="The compiler that shows the fault. [default: the newest found]")
@click.option("--baseline", metavar="T", help="A compiler that gets the case right, and must get each candidate right.")
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where the files go.")
@click.option("--budget", type=DURATION, metavar="30m", help="Stop shrinking after this long, and keep the best.")
@click.option("--seed", type=click.IntRange(0, 2**63 - 1), metavar="S", help="Derive each run's seed from this one.")
@click.option("--races", is_flag=True, expose_value=False, help="Accepted as in `run`. A race is always a fault here.")
@options.source_options
@options.output_options
def command(
    suites: tuple[str, ...],
    select: str | None,
    toolchain: str | None,
    baseline: str | None,
    out: Path,
    budget: float | None,
    seed: int | None,
    source_flags: SourceFlags,
    output: Output,
) -> None:
    """Shrink a failing kernel to a few lines of LLVM IR, and write the bug report.

    It takes the first selected case that shows a static finding, a compiler crash, or a race, crash or wrong result on
    the simulator. It writes reduced.ll, suite.toml, report.md and, where FileCheck can show the fault, test.ll.
    Ctrl-C keeps the smallest kernel so far. Exit 3 means that there was no fault to reduce. Nothing is stored.
    """
    from regress.reduce.driver import REPORT, ReduceOptions, reduce
    from regress.reports import markdown
    from regress.reports.progress import ProgressDisplay
    from regress.reports.reduce import bug_report, reduce_report
    from regress.suite.loading import load_cases
    from regress.toolchains.resolve import default_toolchain, resolve_toolchain

    cases = load_cases(suites, select, source_flags)
    bad = resolve_toolchain(toolchain) if toolchain else default_toolchain(case.arch for case in cases)
    good = resolve_toolchain(baseline) if baseline else None
    if without := next((each for each in (bad, good) if each and each.compiler is None), None):
        raise click.UsageError(f"toolchain {without.name!r} has no compiler; give it a `path`")
    with ProgressDisplay() as display:
        summary = reduce(cases, ReduceOptions(bad, good, out, budget, seed), display)
    (out / REPORT).write_text(markdown.render(bug_report(summary)) + "\n", encoding="utf-8")
    output.deliver(reduce_report(summary))

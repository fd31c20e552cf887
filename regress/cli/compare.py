from typing import Any, NoReturn

import click

from regress.cli import gating, options
from regress.cli.output import Output
from regress.engine.settings import Settings
from regress.errors import InputError
from regress.gate.summary import GateOptions, GateSummary
from regress.model import NO_TOOLCHAIN, Case, Toolchain
from regress.suite.subsets import Subset

_CASES_NAMED = 4


@click.command("compare")
@click.option("--baseline", metavar="'COMMAND'", help="The one to compare against. It goes to sh.")
@click.option("--candidate", metavar="'COMMAND'", help="The one that may be worse, or fixed.")
@click.option("--counts", nargs=2, metavar="11/20 0/20", help="Hits/runs that you already have, baseline first.")
@click.option("--suite", type=click.Path(), help="Compare two of its cases: each side is then a -k expression.")
@click.option("--toolchain", metavar="T", help="For both sides. [default: the newest found, if one is needed]")
@click.option("--expect", type=click.Choice(["fixed"]), help="Exit 0 only if the candidate is shown to be fixed.")
@options.test_option
@options.no_select_option
@gating.tolerance_option
@gating.metric_threshold_option
@gating.max_runs_option
@options.command_options
@options.engine_options
@options.output_options
def command(
    baseline: str | None,
    candidate: str | None,
    counts: tuple[str, str] | None,
    suite: str | None,
    toolchain: str | None,
    expect: str | None,
    subset: Subset,
    tolerance: float,
    metric_threshold: float,
    max_runs: int,
    command_keys: dict[str, Any],
    settings: Settings,
    output: Output,
) -> None:
    """Does the candidate fail more often than the baseline? Exit 0 accepts it, 1 rejects it, and 3 is inconclusive.

    The two run in interleaved pairs, until a difference is shown or a rise as large as the tolerance is
    excluded.
    """
    gate_options = GateOptions(tolerance, max_runs, metric_threshold, expect_fixed=expect == "fixed")
    if counts:
        if (baseline, candidate, suite) != (None, None, None) or subset.tests:
            raise click.UsageError("--counts runs nothing, so it takes no --baseline, --candidate, --suite or --test")
        _deliver_counts(counts, gate_options, output)
    if baseline is None or candidate is None:
        raise click.UsageError("give both --baseline and --candidate, or --counts")
    if suite is not None and command_keys.keys() - {"gpu"}:
        raise click.UsageError("with --suite, options such as --fail-on belong in the suite file")

    from regress.gate.driver import GateSide
    from regress.suite.adhoc import command_case

    if suite is None:
        cases = [command_case(line, suite="compare", **command_keys) for line in (baseline, candidate)]
    else:
        cases = [_one_case(suite, "--baseline", baseline), _one_case(suite, "--candidate", candidate)]
    cases = [each for case in cases for each in subset.of([case])]
    chosen = _toolchain_for(cases, toolchain)
    names = [case.id for case in cases] if suite else [f"'{line}'" for line in (baseline, candidate)]
    sides = GateSide(names[0], cases[:1], chosen), GateSide(names[1], cases[1:], chosen)
    gating.deliver_gate("compare", sides, gate_options, settings, output)


def _deliver_counts(counts: tuple[str, str], gate_options: GateOptions, output: Output) -> NoReturn:
    from regress.gate.counts import compare_counts, parse_count
    from regress.reports.gate import gate_report

    row = compare_counts(parse_count(counts[0]), parse_count(counts[1]), gate_options)
    output.deliver(
        gate_report(GateSummary(*counts, [row], gate_options.tolerance, expect_fixed=gate_options.expect_fixed))
    )


def _one_case(suite: str, option: str, expression: str) -> Case:
    from regress.suite.loading import load_cases

    cases = load_cases([suite], expression)
    if len(cases) != 1:
        known = [case.id for case in cases or load_cases([suite], None)]
        listed = ", ".join(known[:_CASES_NAMED]) + (", ..." if known[_CASES_NAMED:] else "")
        raise InputError(f"{option} {expression!r} picks {len(cases)} cases of {suite}; pick one of {listed}")
    return cases[0]


def _toolchain_for(cases: list[Case], spelling: str | None) -> Toolchain:
    if spelling is None and not any(case.kernel for case in cases):
        return NO_TOOLCHAIN
    from regress.toolchains.resolve import default_toolchain, resolve_toolchain

    return default_toolchain(case.arch for case in cases) if spelling is None else resolve_toolchain(spelling)

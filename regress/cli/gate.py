import os
from typing import Any

import click

from regress.cli import gating, options
from regress.cli.command_line import CommandAfterDashes, words_after_dashes
from regress.cli.output import Output
from regress.engine.settings import Settings
from regress.gate.summary import GateOptions, Row
from regress.model import Case
from regress.suite.source_flags import NO_FLAGS, SourceFlags
from regress.suite.subsets import Subset


@click.command("gate", cls=CommandAfterDashes)
@click.argument("suites", metavar="SUITE_OR_FOLDER... | -- COMMAND...", nargs=-1, type=click.Path())
@click.option("--baseline", metavar="T", required=True, help="The toolchain in use: a name, a path, or llvm@22.")
@click.option("--candidate", metavar="T", required=True, help="The toolchain that would replace it.")
@options.select_option
@options.source_options
@options.subset_options
@options.build_option
@options.command_options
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
    subset: Subset,
    build: str | None,
    command_keys: dict[str, Any],
    tolerance: float,
    metric_threshold: float,
    max_runs: int,
    settings: Settings,
    output: Output,
) -> None:
    """Accept or reject a new toolchain: exit 0 accepts, 1 rejects, and 3 is inconclusive.

    Each case runs on both in interleaved pairs, until a regression is shown or a rise as large as the
    tolerance is excluded. A known flake does not block. The chance of any false alarm is at most 5%.

    With no suite, give the command after --. It and --build find each side's compiler in $REGRESS_CC.
    """
    from regress.gate.driver import GateSide
    from regress.toolchains.resolve import check_spelling, resolve_toolchain

    cases = subset.of(_cases(suites, select, source_flags, command_keys | ({"build": build} if build else {})))
    for spelling in (baseline, candidate):
        check_spelling(spelling)
    before, after = resolve_toolchain(baseline), resolve_toolchain(candidate)
    sides = GateSide(before.name, cases, before), GateSide(after.name, cases, after)
    gate_options = GateOptions(tolerance, max_runs, metric_threshold, subset.shards)
    gating.deliver_gate("gate", sides, gate_options, settings, output, _selection if suites else None)


def _selection(row: Row) -> dict[str, Any]:
    return {"select": row.case, "shard": None}


def _cases(suites: tuple[str, ...], select: str | None, flags: SourceFlags, keys: dict[str, Any]) -> list[Case]:
    from regress.suite.adhoc import command_case, is_program_file
    from regress.suite.loading import load_cases

    words = words_after_dashes()
    # Suites may follow `--` too, as a script does that guards against names with a leading dash.
    if not keys and all(word.endswith(".toml") or is_program_file(word) or os.path.isdir(word) for word in words):
        suites, words = suites + words, ()
    if bool(suites) == bool(words):
        raise click.UsageError("give either suites, or -- and then a command")
    if words:
        if select is not None:
            raise click.UsageError("-k selects cases of a suite; for a test inside a command, use --test")
        if flags != NO_FLAGS:
            raise click.UsageError("--flags and --compile-commands are for FILE.hip, not for a command")
        return [command_case(words, suite="gate", **keys)]
    if keys:
        raise click.UsageError("with suites, options such as --build and --fail-on belong in the suite file")
    return load_cases(suites, select, flags)

import os
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

import click

from regress.cli import options as shared
from regress.cli.command_line import CommandAfterDashes, words_after_dashes
from regress.cli.output import Output, session_with_progress
from regress.cli.values import COUNT, DURATION, RATE
from regress.engine.settings import Settings
from regress.errors import InputError
from regress.model import NO_TOOLCHAIN, Case
from regress.suite.source_flags import NO_FLAGS, SourceFlags

if TYPE_CHECKING:
    from regress.bisect.git.repository import Repository
    from regress.bisect.git.targets import Target
    from regress.bisect.measuring.symptom import BisectOptions
    from regress.bisect.summary import BisectSummary

_BUILD_OPTIONS = ("compiler", "incremental", "submodules", "rebuild", "disk")
_SIZE_UNITS = {"K": 1 << 10, "M": 1 << 20, "G": 1 << 30, "T": 1 << 40}


def _options_from(find: str, confidence: float, follow_metric: str | None, **values: Any) -> "BisectOptions":
    from regress.bisect.measuring.symptom import BisectOptions

    if confidence < 0.5:
        raise click.BadParameter("give at least 50%", param_hint="--confidence")
    if follow_metric and values["signature"]:
        raise click.UsageError("a bisect follows one thing: give --signature or --metric, not both")
    return BisectOptions(find_fix=find == "fix", confidence=confidence, metric=follow_metric, **values)


def _bytes(context: click.Context, parameter: click.Parameter, text: str | None) -> int | None:
    if text is None:
        return None
    if not (size := re.fullmatch(r"(\d{1,15}(?:\.\d*)?) *([KMGT])I?B?", text.upper())):
        raise click.BadParameter(f"{text!r} is not a size: write 500M or 80G")
    return max(1, int(float(size[1]) * _SIZE_UNITS[size[2]]))


def _in_checkout(context: click.Context, parameter: click.Parameter, path: str | None) -> str | None:
    """A folder outside the checkout would hold only the latest build, and the search goes back to earlier ones."""
    if path and (os.path.isabs(path) or Path(os.path.normpath(path)).parts[:1] == ("..",)):
        raise click.BadParameter(
            "give a path inside the checkout, and have the build put each commit's compiler there; "
            "for one compiler that serves all commits, use --toolchain"
        )
    return path


# Gives `options: BisectOptions`.
_bisect_options = shared.option_group(
    "options",
    _options_from,
    click.option("--find", type=click.Choice(["break", "fix"]), default="break", help="Which way the case changed."),
    click.option("--confidence", type=RATE, default="95%", metavar="95%", help="How sure the answer must be."),
    click.option("--test", metavar="NAME", help="Follow this test inside the command."),
    click.option("--signature", metavar="TEXT", help="Follow only hits whose signature or output has this text."),
    click.option("--metric", "follow_metric", metavar="NAME", help="Follow this number, such as tflops or vgprs."),
    click.option("--deterministic", is_flag=True, help="Run each point only once."),
)


# Gives `keys: dict`, for `regress.suite.adhoc.command_case`.
_command_options = shared.option_group(
    "keys",
    lambda **values: {key: value for key, value in values.items() if value},
    click.option("--name", help="The command's name in the database. [default: the command]"),
    click.option("--fail-on", metavar="REGEX", multiple=True, help="Output of the command that makes a hit."),
    click.option("--pass-on", metavar="REGEX", multiple=True, help="Output without which it is a hit."),
    click.option("--skip-on", metavar="REGEX", multiple=True, help="Output that makes a step untestable."),
)


def _run_options(function: Any) -> Any:
    max_runs = click.option("--max-runs", type=COUNT, metavar="N", help="The most attempts in all.")
    return max_runs(shared.engine_options(shared.output_options(function)))


def _suite_option(*, required: bool) -> shared.Decorator:
    text = "A suite, a folder of suites, or a HIP source with a main()."
    suite = click.option("--suite", type=click.Path(path_type=Path), required=required, help=text)
    return lambda function: suite(shared.source_options(function))


@click.group("bisect")
def command() -> None:
    """Find the commit, toolchain, compiler pass or earlier test that changed a hit rate or a metric.

    You need not know the rates. It measures both ends, and then chooses each build and run.
    """


@command.command("git", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--repo", type=click.Path(exists=True, file_okay=False, path_type=Path), default=".", help="[default: .]")
@click.option("--good", metavar="REV", required=True, help="A commit where the case is sound.")
@click.option("--bad", metavar="REV", required=True, help="A commit where it hits, or hits more.")
@_suite_option(required=False)
@shared.select_option
@click.option("--build", metavar="'COMMAND'", help="Run in each checkout first: it may compile or download.")
@click.option("--compiler", callback=_in_checkout, metavar="PATH", help="The build's compiler. [default: look for one]")
@click.option("--toolchain", metavar="T", help="For the kernels, where the build makes no compiler.")
@click.option("--incremental", is_flag=True, help="Start each build from a copy of the nearest finished one.")
@click.option("--rebuild", is_flag=True, help="Do not reuse the builds of earlier bisects.")
@click.option("--build-timeout", type=DURATION, metavar="4h", help="A longer build makes a commit untestable.")
@click.option("--disk", callback=_bytes, metavar="200G", help="The most that kept builds may take.")
@click.option("--skip", metavar="REV|A..B", multiple=True, help="Commits known not to build.")
@click.option("--likely", metavar="PATHSPEC", multiple=True, help="Suspect first the commits that touch these paths.")
@click.option("--pin", "pins", metavar="FILE=DIR", multiple=True, help="FILE pins a commit of the clone DIR.")
@click.option("--submodules/--no-submodules", default=True, help="Whether to fill in submodules before the build.")
@click.option("--descend/--no-descend", default=True, help="Whether to go on into merges, submodules and pins.")
@_bisect_options
@_command_options
@_run_options
def git_command(options: "BisectOptions", settings: Settings, output: Output, **given: Any) -> None:
    """Search a git history, with a command or a suite as the test.

    Builds and tests run in a private checkout; yours is never touched. The build must leave all that it makes
    inside that checkout. Exit 125 from either means that the commit cannot be tested. For a number that only your
    command prints, write --metric 'NAME=REGEX'.
    """
    from msgspec.structs import replace

    from regress.bisect.git.builder import BuildOptions
    from regress.bisect.git.commits import GitBisect, bisect_git
    from regress.bisect.git.repository import Repository
    from regress.toolchains.resolve import resolve_toolchain

    repository = Repository.at(given["repo"])
    good, bad = (repository.resolve(given[end], f"--{end}") for end in ("good", "bad"))
    metric, _, pattern = (options.metric or "").partition("=")
    plan = GitBisect(
        repository,
        good,
        bad,
        _target(repository, bad, {metric: pattern} if pattern else {}, given),
        BuildOptions(given["build"], timeout=given["build_timeout"], **{name: given[name] for name in _BUILD_OPTIONS}),
        resolve_toolchain(given["toolchain"]) if given["toolchain"] else NO_TOOLCHAIN,
        pins=dict(_pin(text) for text in given["pins"]),
        skipped=frozenset(commit for revisions in given["skip"] for commit in repository.commits_in(revisions)),
        descend=given["descend"],
        likely=given["likely"],
    )
    options = replace(options, metric=metric or None)
    _deliver(bisect_git, settings, output, plan=plan, options=options, max_runs=given["max_runs"])


def _target(repository: "Repository", bad: str, metrics: dict[str, str], given: dict[str, Any]) -> "Target":
    from regress.bisect.git.targets import CommandTarget, SuiteTarget

    if case := _command_case(given["words"], given["keys"] | ({"metrics": metrics} if metrics else {}), given):
        return CommandTarget(case)
    return SuiteTarget(repository, given["suite"], given["select"], bad, given["source_flags"])


def _command_case(words: tuple[str, ...], keys: dict[str, Any], given: dict[str, Any]) -> Case | None:
    """None if the test is a suite."""
    from regress.suite.adhoc import command_case

    if bool(words) == bool(given["suite"]):
        raise click.UsageError("give one test: either -- COMMAND... or --suite SUITE")
    if not words:
        if keys:
            raise click.UsageError("a suite gives its own names, patterns and metrics; those options are for a command")
        return None
    if given["select"]:
        raise click.UsageError("-k selects cases of a suite; for a test inside a command, use --test")
    if given["source_flags"] != NO_FLAGS:
        raise click.UsageError("--flags and --compile-commands are for --suite FILE.hip, not for a command")
    return command_case(words, suite="bisect", **keys)


def _cases(words: tuple[str, ...], given: dict[str, Any]) -> list[Case]:
    from regress.bisect.git.targets import selected_cases

    case = _command_case(words, given["keys"] | ({"build": given["build"]} if given["build"] else {}), given)
    return [case] if case else selected_cases(given["suite"], given["select"], given["source_flags"])


def _pin(text: str) -> tuple[str, "Repository"]:
    from regress.bisect.git.repository import Repository

    file, _, folder = text.partition("=")
    if not (file and folder):
        raise InputError(f"--pin {text}: write it as in cmake/llvm-hash.txt=../llvm-project")
    return Path(file).as_posix(), Repository.at(Path(os.path.expanduser(folder)))


@command.command("toolchains", cls=CommandAfterDashes)
@click.argument("specs", metavar="T1 T2... [-- COMMAND...]", nargs=-1)
@_suite_option(required=False)
@shared.select_option
@shared.build_option
@_bisect_options
@_command_options
@_run_options
def toolchains_command(
    specs: tuple[str, ...], options: "BisectOptions", settings: Settings, output: Output, **given: Any
) -> None:
    """Search releases or nightlies, given oldest first or as a range such as therock@20261001..20261105.

    Only those that it needs are downloaded.
    """
    from regress.bisect.toolchains import bisect_toolchains

    words = words_after_dashes()
    if given["suite"]:  # With a suite there is no command, so the words after `--` are toolchains too.
        specs, words = specs + words, ()
    if not specs:
        raise click.UsageError("give the toolchains, oldest first")
    cases = _cases(words, given)
    _deliver(bisect_toolchains, settings, output, cases=cases, specs=specs, options=options, max_runs=given["max_runs"])


@command.command("tests", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="[-- COMMAND...]", nargs=-1)
@click.option("--test", metavar="NAME", required=True, help="The test that hits in its program.")
@_suite_option(required=False)
@shared.select_option
@shared.build_option
@click.option("--toolchain", metavar="T", help="For a case that is built, or that needs a toolchain's settings.")
@click.option("--confidence", type=RATE, default="95%", metavar="95%", help="How sure the answer must be.")
@_command_options
@_run_options
def tests_command(words: tuple[str, ...], settings: Settings, output: Output, **given: Any) -> None:
    """Find the test that must run before another one for it to hit.

    It compares the test alone with the test after all those before it, and then searches for the one that matters.
    """
    from regress.bisect.test_order import bisect_tests
    from regress.rates.measuring import toolchain_by_default
    from regress.toolchains.resolve import resolve_toolchain

    options = _options_from("break", given["confidence"], None, test=given["test"])
    cases = _cases(words, given)
    toolchain = resolve_toolchain(given["toolchain"]) if given["toolchain"] else toolchain_by_default(cases)
    search = partial(bisect_tests, cases=cases, toolchain=toolchain)
    _deliver(search, settings, output, options=options, max_runs=given["max_runs"])


@command.command("passes")
@_suite_option(required=True)
@shared.select_option
@click.option("--toolchain", metavar="T", help="The compiler whose passes are searched. [default: the newest]")
@_bisect_options
@_run_options
def passes_command(
    suite: Path, select: str | None, source_flags: SourceFlags, toolchain: str | None, **common: Any
) -> None:
    """Search -opt-bisect-limit for the pass, and the function, at which a kernel goes wrong."""
    from regress.bisect.git.targets import selected_cases
    from regress.bisect.passes import bisect_passes
    from regress.toolchains.resolve import default_toolchain, resolve_toolchain

    cases = selected_cases(suite, select, source_flags)
    compiler = resolve_toolchain(toolchain) if toolchain else default_toolchain(case.arch for case in cases)
    _deliver(partial(bisect_passes, cases=cases, toolchain=compiler), **common)


def _deliver(bisect: "Callable[..., BisectSummary]", settings: Settings, output: Output, **arguments: Any) -> NoReturn:
    from regress.reports.bisect import bisect_report

    with session_with_progress("bisect", settings) as session:
        report = bisect_report(bisect(session, **arguments))
        session.finish(report.data)
    output.deliver(report)

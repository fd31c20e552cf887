"""Options that several commands share. A group of options reaches its command as one record."""

import functools
import shlex
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from regress.cli.values import COUNT, DURATION, LATEST, RATE, SHARD, parse_resume
from regress.engine.settings import Settings

Function = Callable[..., Any]
Decorator = Callable[[Function], Function]

MAX_SLOTS = 1024  # Each slot is a process.


def _require_database(context: click.Context, parameter: click.Parameter, path: Path | None) -> Path | None:
    if path is not None:
        from regress.db.database import database_path, require_database

        require_database(database_path(path))
    return path


_db_option = functools.partial(
    click.option,
    "--db",
    type=click.Path(path_type=Path),
    help="The database. [default: $REGRESS_DB, or .regress/history.db]",
)
db_option = _db_option()
existing_db_option = _db_option(callback=_require_database)
commit_option = click.option(
    "--commit",
    metavar="REV",
    help="The project's commit, to store with the run. [default: HEAD of the suite's or this folder's repository]",
)
races_option = click.option(
    "--races", is_flag=True, help="Count a race that the simulator sees as a hit, even if the outputs are right."
)
select_option = click.option("-k", "select", metavar="EXPR", help="Select cases, as in 'gemm and not drain=1'.")
suites_argument = click.argument("suites", metavar="SUITE_OR_FOLDER...", nargs=-1, required=True, type=click.Path())
toolchains_option = click.option(
    "--toolchain",
    "toolchains",
    metavar="T",
    multiple=True,
    help="A name from regress.toml, a path, or llvm@22. Repeat it to run on several.",
)


def option_group(name: str, make: Function, *options: Decorator) -> Decorator:
    """Adds the options to a command, which gets `make(**their values)` as its argument `name`."""

    def decorate(function: Function) -> Function:
        @functools.wraps(function)
        def with_bundle(*args: Any, **values: Any) -> Any:
            bundle = make(**{key: values.pop(key) for key in keys})
            return function(*args, **{name: bundle}, **values)

        earlier = list(getattr(function, "__click_params__", []))
        parameters = list(earlier)  # Each option's decorator appends to this list.
        vars(with_bundle)["__click_params__"] = parameters
        for option in reversed(options):
            option(with_bundle)
        keys = [parameter.name for parameter in parameters[len(earlier) :]]
        return with_bundle

    return decorate


def _settings(resume: str | None, **values: Any) -> Settings:
    return Settings(resume=None if resume is None else parse_resume(resume), **values)


def _output(**values: Any) -> Any:
    from regress.cli.output import Output

    return Output(**values)


def _command_keys(metrics: tuple[str, ...], gpu: bool, **values: Any) -> dict[str, Any]:
    if malformed := [metric for metric in metrics if "=" not in metric]:
        raise click.BadParameter(rf"write {malformed[0]!r} as in 'tflops=([\d.]+) TFlops'", param_hint="--metric")
    named = {"metrics": dict(metric.split("=", 1) for metric in metrics)}
    keys = {key: value for key, value in (values | named).items() if value}
    return keys if gpu else keys | {"gpu": False}


def _source_flags(flags: tuple[str, ...], compile_commands: str | None) -> Any:
    from regress.suite.source_flags import SourceFlags

    try:
        return SourceFlags(tuple(word for text in flags for word in shlex.split(text)), compile_commands)
    except ValueError as error:
        raise click.BadParameter(str(error), param_hint="--flags") from error


def _rule(**values: Any) -> Any:
    from regress.rates.stopping import stopping_rule

    if values["rule_out"] is not None and click.get_current_context().params.get("only_new"):
        raise click.UsageError("--rule-out and --only-new ask different questions; give one")
    return stopping_rule(**values, has_budget=click.get_current_context().params["budget"] is not None)


def _subset(tests: tuple[str, ...], shard: tuple[int, int] | None = None) -> Any:
    from regress.suite.subsets import Subset

    if "" in tests:
        raise click.BadParameter("give a test's name, or a pattern with *", param_hint="--test")
    return Subset(tests, *shard or ())


def _refuse_select(context: click.Context, parameter: click.Parameter, expression: str | None) -> None:
    if expression is not None:
        raise click.UsageError("-k selects cases of a suite; for a test inside a command, use --test")


_test_option = click.option(
    "--test", "tests", metavar="PATTERN", multiple=True, help="Only these tests inside a command, as in 'Gemm.*'."
)
# These two give `subset: Subset`.
subset_options = option_group(
    "subset",
    _subset,
    _test_option,
    click.option("--shard", type=SHARD, metavar="I/N", help="Only the I-th of N parts of the cases, from 1."),
)
test_option = option_group("subset", _subset, _test_option)
build_option = click.option(
    "--build", metavar="'COMMAND'", help="For a command: run once with each toolchain, into $REGRESS_BUILD_DIR."
)
no_select_option = click.option("-k", hidden=True, expose_value=False, callback=_refuse_select)
only_new_option = click.option("--only-new", is_flag=True, help="Exit 1 only for a hit that is new, or more frequent.")

# Gives `settings: Settings`.
engine_options = option_group(
    "settings",
    _settings,
    click.option(
        "--runner",
        metavar="R",
        help="What runs the kernels: sim, hip, or a plugin's runner. [default: a matching GPU, or else sim]",
    ),
    click.option("--simulate", is_flag=True, help="Run launches and commands on one simulated gfx1250."),
    races_option,
    click.option(
        "-j", "--jobs", "slots", type=click.IntRange(1, MAX_SLOTS), metavar="N", help="How many attempts run at once."
    ),
    click.option(
        "--timeout", type=DURATION, metavar="SECONDS", help="The time limit of each attempt, in place of the suite's."
    ),
    click.option("--budget", type=DURATION, metavar="30m", help="Start no attempt after this long."),
    click.option(
        "--seed", type=click.IntRange(0, 2**63 - 1), metavar="S", help="Derive each attempt's seed from this one."
    ),
    click.option(
        "--resume",
        is_flag=False,
        flag_value=LATEST,
        metavar="[RUN]",
        help="Continue a stopped run. With no other arguments, its stored command line is used.",
    ),
    click.option("--scheduler", metavar="ADDRESS", help="Run on the workers of this Dask scheduler."),
    commit_option,
    db_option,
)

# Gives `source_flags: SourceFlags`.
source_options = option_group(
    "source_flags",
    _source_flags,
    click.option("--flags", metavar="'FLAGS'", multiple=True, help="Compiler flags for a source such as FILE.hip."),
    click.option(
        "--compile-commands",
        type=click.Path(),
        metavar="PATH",
        help="Take the source's flags from this compile_commands.json, or build folder.",
    ),
)

# Gives `output: Output`.
output_options = option_group(
    "output",
    _output,
    click.option("--json", "as_json", is_flag=True, help="Print one JSON object."),
    click.option(
        "--format",
        "format_name",
        metavar="NAME",
        help="Print this format: terminal, json, markdown, junit, or a plugin's.",
    ),
    click.option("--markdown", type=click.Path(dir_okay=False, allow_dash=True), help="Also write Markdown here."),
    click.option("--junit", type=click.Path(dir_okay=False, allow_dash=True), help="Also write JUnit XML here."),
)

# Gives `command_keys: dict`, for `regress.suite.adhoc.command_case`.
command_options = option_group(
    "command_keys",
    _command_keys,
    click.option("--name", help="The case's name in the database. [default: the command]"),
    click.option("--fail-on", metavar="REGEX", multiple=True, help="Count an attempt as a hit if its output matches."),
    click.option(
        "--pass-on", metavar="REGEX", multiple=True, help="Count an attempt as a hit unless its output matches."
    ),
    click.option(
        "--skip-on", metavar="REGEX", multiple=True, help="Count an attempt as skipped if its output matches."
    ),
    click.option("--metric", "metrics", metavar="NAME=REGEX", multiple=True, help="Record a number from the output."),
    click.option(
        "--count",
        metavar="REGEX",
        help="Read the program's own count of k hits in n trials, from groups named k and n.",
    ),
    click.option("--reader", "readers", metavar="NAME", multiple=True, help="Use only these output readers."),
    click.option("--results", metavar="FILE", help="Read the results from this file, which the command writes."),
    click.option("--gpu/--no-gpu", default=True, help="Whether an attempt takes one of the host's GPUs to itself."),
)

# Gives `rule: StoppingRule`.
stopping_options = option_group(
    "rule",
    _rule,
    click.option("-n", "--repeat", type=COUNT, metavar="N", help="Attempts for each case. [default: 20]"),
    click.option("--until-hits", type=COUNT, metavar="K", help="Stop a case at its K-th hit."),
    click.option(
        "--rule-out", type=RATE, metavar="1%", help="Run until the first hit, or until this hit rate is ruled out."
    ),
)
max_runs_option = click.option("--max-runs", type=COUNT, metavar="N", help="The most attempts for each case.")

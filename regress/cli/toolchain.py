import os

import click

from regress.cli import options
from regress.cli.output import Output
from regress.reports.document import Report, Text


@click.group("toolchain")
def command() -> None:
    """List, download and remove compilers. Name your own in regress.toml."""


@command.command("list")
@options.output_options
def list_(output: Output) -> None:
    """List the toolchains in regress.toml, and the compilers on this machine."""
    from regress.reports.setup import toolchains_report
    from regress.toolchains.listing import list_toolchains

    output.deliver(toolchains_report(list_toolchains()))


@command.command("add")
@click.argument("specs", metavar="TOOLCHAIN...", nargs=-1, required=True)
@options.output_options
def add(specs: tuple[str, ...], output: Output) -> None:
    """Download llvm@VERSION from conda-forge, or TheRock's nightly therock@YYYYMMDD, unless it is here already."""
    from regress.reports.setup import toolchains_report
    from regress.toolchains.listing import describe_toolchain
    from regress.toolchains.resolve import resolve_toolchain

    report = toolchains_report([describe_toolchain(resolve_toolchain(spec)) for spec in specs])
    if any(map(os.path.exists, specs)):
        report.blocks.append(
            Text("You need not add a path: give it to --toolchain, or name it in regress.toml.", "warning")
        )
    output.deliver(report)


@command.command("remove")
@click.argument("spec", metavar="TOOLCHAIN")
@options.output_options
def remove(spec: str, output: Output) -> None:
    """Remove an llvm@VERSION or therock@YYYYMMDD that regress downloaded. Its results stay in the database."""
    from regress.toolchains.listing import remove_toolchain

    prefix = remove_toolchain(spec)
    output.deliver(Report({"removed": [str(prefix)]}, [Text(f"Removed {prefix}")]))

import re

import click

from regress.cli import options
from regress.cli.output import Output
from regress.errors import InputError
from regress.suite.source_flags import SourceFlags


def _named(values: tuple[str, ...], option: str, example: str) -> list[tuple[str, str]]:
    pairs = [value.partition("=")[::2] for value in values]
    for value, (name, text) in zip(values, pairs, strict=True):
        if not name or not text:
            raise click.BadParameter(f"write {value!r} as in {example!r}", param_hint=option)
    return pairs


def _counts(values: tuple[str, ...]) -> dict[str, str]:
    from regress.patterns import UserPattern

    counts = dict(_named(values, "--count", "lds_reads=^ds_load"))
    for pattern in counts.values():
        try:
            UserPattern(pattern)
        except InputError as error:
            raise click.BadParameter(str(error), param_hint="--count") from error
    return counts


def _block(text: str) -> tuple[int, int, int]:
    if not re.fullmatch(r"[1-9][0-9]{0,3}(, ?[1-9][0-9]{0,3}){0,2}", text):
        raise click.BadParameter(f"write {text!r} as in 128 or 16,16", param_hint="--block")
    x, y, z, *_ = *map(int, text.split(",")), 1, 1
    return x, y, z


@click.command("check")
@click.argument("files", metavar="FILE...", nargs=-1, required=True, type=click.Path())
@click.option("--toolchain", metavar="T", help="Compiles and disassembles. [default: the newest one found]")
@click.option("--arch", "archs", metavar="A", multiple=True, help="[default: gfx1250, or all that a binary holds]")
@click.option("-D", "macros", metavar="NAME=VALUE", multiple=True, help="Defines a macro for the sources.")
@click.option("-I", "folders", metavar="DIR", multiple=True, help="Where the sources' headers are.")
@click.option("-O", "level", metavar="LEVEL", help="Optimises the sources so far. [default: 3]")
@options.source_options
@click.option("--entry", "entries", metavar="KERNEL", multiple=True, help="Only these kernels.")
@click.option("--block", metavar="X[,Y,Z]", help="The workgroup, for kernels without launch bounds.")
@click.option("--rule", "rules", metavar="RULE", multiple=True, help="Only these rules.")
@click.option(
    "--waive", "waivers", metavar="RULE=REASON", multiple=True, help="Excuses a rule's findings, or one key's."
)
@click.option("--count", "counts", metavar="NAME=REGEX", multiple=True, help="Counts the instructions that match.")
@click.option(
    "-j",
    "--jobs",
    "slots",
    type=click.IntRange(1, options.MAX_SLOTS),
    metavar="N",
    help="Code objects at once.",
)
@options.output_options
def command(
    files: tuple[str, ...],
    toolchain: str | None,
    archs: tuple[str, ...],
    macros: tuple[str, ...],
    folders: tuple[str, ...],
    level: str | None,
    source_flags: SourceFlags,
    entries: tuple[str, ...],
    block: str | None,
    rules: tuple[str, ...],
    waivers: tuple[str, ...],
    counts: tuple[str, ...],
    slots: int | None,
    output: Output,
) -> None:
    """Look for hazards in machine code, with no GPU.

    A FILE is a source (HIP, LLVM IR or assembly), a code object, an offload bundle, or a host program or library.
    Each kernel is clean, has a hazard, or is unknown because its code cannot be followed.
    """
    from regress.model import Waiver
    from regress.reports.check import check_report
    from regress.reports.text import printable
    from regress.runners.isa.files import CheckOptions, check_files

    prefixed = (("-D", macros), ("-I", folders), ("-O", [level] if level else []))
    settings = CheckOptions(
        toolchain=toolchain,
        archs=tuple(dict.fromkeys(archs)),
        flags=(*(prefix + value for prefix, values in prefixed for value in values), *source_flags.flags),
        compile_commands=source_flags.compile_commands,
        entries=entries,
        rules=rules or None,
        waivers=tuple(
            Waiver(name.partition(":")[0], reason, match=name if ":" in name else "")
            for name, reason in _named(waivers, "--waive", "lds-write-at-barrier=three buffers")
        ),
        counts=_counts(counts),
        block=None if block is None else _block(block),
        slots=slots,
    )
    summary = check_files(files, settings, lambda line: click.echo(printable(line), err=True))
    output.deliver(check_report(summary))

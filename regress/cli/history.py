from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output
from regress.errors import InputError


@click.command("history")
@options.select_option
@click.option("--toolchain", metavar="T", help="Only this one: any name that it has had, or its digest.")
@click.option("--runner", metavar="R", help="Only this runner.")
@click.option("--all", "everything", is_flag=True, help="List every row. JSON and CSV always do.")
@click.option(
    "--csv",
    metavar="[FILE]",
    is_flag=False,
    flag_value="-",
    type=click.Path(dir_okay=False, allow_dash=True),
    help="Print the rows as CSV, or also write them to this file.",
)
@options.existing_db_option
@options.output_options
def command(
    select: str | None,
    toolchain: str | None,
    runner: str | None,
    everything: bool,
    csv: str | None,
    db: Path | None,
    output: Output,
) -> None:
    """List the stored hit rates, what got worse and better, the flakes and the signatures.

    Runs of a kernel case are pooled where nothing about them differs. Runs of a command stand side by side,
    as its binary may have been rebuilt between them. -k also sees the names of the tests inside a command.
    """
    from regress.history.query import read_history
    from regress.reports.history import history_report
    from regress.reports.history_data import history_csv

    if csv == "-" and output.format_name != "terminal":
        raise InputError(f"only one format can be printed, not csv and {output.format_name}; give --csv a file")
    history = read_history(db, select, toolchain=toolchain, runner=runner)
    report = history_report(history, everything=everything)
    if csv == "-":
        click.echo(history_csv(history), nl=False)
        output.write_files(report)
        raise click.exceptions.Exit(report.exit_code)
    if csv:
        try:
            Path(csv).parent.mkdir(parents=True, exist_ok=True)
            Path(csv).write_text(history_csv(history), encoding="utf-8")
        except OSError as error:
            raise InputError(f"--csv {csv}: {error.strerror}; name a file in a writable folder") from error
    output.deliver(report)

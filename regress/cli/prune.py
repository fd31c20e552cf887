import re
from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output
from regress.cli.values import DURATION


def _age(context: click.Context, parameter: click.Parameter, text: str) -> float:
    if re.fullmatch("0[smhd]?", text):
        return 0.0
    if re.fullmatch(r"[\d.]+", text.strip()):  # Meant as days, but read as seconds, it would drop everything.
        raise click.BadParameter(f"give {text!r} a unit, as in {text.strip()}d")
    return DURATION.convert(text, parameter, context)


@click.command("prune")
@click.option(
    "--older-than",
    default="30d",
    show_default=True,
    metavar="AGE",
    callback=_age,
    help="Such as 12h or 90d. 0 is everything.",
)
@click.option("--dry-run", is_flag=True, help="Say what would be dropped, and change nothing.")
@options.existing_db_option
@options.output_options
def command(older_than: float, dry_run: bool, db: Path | None, output: Output) -> None:
    """Drop old logs from the database, and artifacts and builds that the cache has not used lately.

    Every attempt keeps its outcome, seed, signature and metrics, so no rate changes. Downloaded toolchains stay:
    `regress toolchain remove` is for those.
    """
    from regress.db.database import database_path
    from regress.history.pruning import prune
    from regress.reports.prune import prune_report

    output.deliver(prune_report(prune(database_path(db), older_than, dry_run=dry_run)))

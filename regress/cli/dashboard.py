from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output


@click.command("dashboard")
@click.option(
    "--out",
    metavar="DIR",
    required=True,
    type=click.Path(file_okay=False, path_type=Path),
    help="The site's folder. Files in it that regress did not write are left alone.",
)
@options.existing_db_option
@options.output_options
def command(out: Path, db: Path | None, output: Output) -> None:
    """Write the database as a static site, and print the path of its index.html.

    The site works from file:// and from any static host. It can be built while a run is writing.
    """
    from regress.db.database import database_path
    from regress.reports.dashboard.site import build_site, site_report

    output.deliver(site_report(build_site(database_path(db), out)))

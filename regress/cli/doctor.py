from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output


@click.command("doctor")
@options.db_option
@options.output_options
def command(db: Path | None, output: Output) -> None:
    """Check this machine's compilers, GPUs and folders. Exits 4 only if something is broken."""
    from regress.db.database import database_path
    from regress.doctor import diagnose
    from regress.reports.setup import doctor_report
    from regress.toolchains.listing import list_toolchains

    listings = list_toolchains()
    output.deliver(doctor_report(diagnose(listings, database_path(db)), listings))

from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output
from regress.cli.values import COUNT


@click.command("show")
@click.argument("attempt", type=COUNT)
@options.existing_db_option
@options.output_options
def command(attempt: int, db: Path | None, output: Output) -> None:
    """Print all that is stored of one attempt: its evidence, its log and where it came from."""
    from regress.db.database import Database, database_path
    from regress.db.reading import stored_attempt
    from regress.reports.attempt import show_report

    with Database(database_path(db)) as database, database.reading() as connection:
        stored = stored_attempt(connection, attempt)
    output.deliver(show_report(stored))

from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output, session_with_progress
from regress.cli.values import COUNT


@click.command("export")
@click.argument("attempt", type=COUNT)
@click.option("--out", type=click.Path(path_type=Path), required=True, metavar="DIR", help="Where the files go.")
@options.existing_db_option
@options.output_options
def command(attempt: int, out: Path, db: Path | None, output: Output) -> None:
    """Write one attempt as a reproducer for someone who has a GPU and no regress.

    It has the source and its IR, the commands that compile them, and the code object. For a launch it also has the
    inputs, the actual and expected outputs, and a HIP program that repeats the launch and counts the wrong ones.
    """
    from regress.bisect.git.replay import checkout_of
    from regress.db.database import Database, database_path
    from regress.db.reading import stored_attempt
    from regress.engine.settings import Settings
    from regress.export.reproducer import README, export
    from regress.reports import markdown
    from regress.reports.export import export_report, readme

    with Database(database_path(db)) as database, database.reading() as connection:
        stored = stored_attempt(connection, attempt)
    with (
        session_with_progress("export", Settings(slots=1)) as session,
        checkout_of(stored.job.request, session.listener.announce),
    ):
        exported = export(session, stored, out)
    (out / README).write_text(markdown.render(readme(exported)) + "\n", encoding="utf-8")
    output.deliver(export_report(exported))

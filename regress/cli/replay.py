from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output, session_with_progress
from regress.cli.values import COUNT


@click.command("replay")
@click.argument("attempt", type=COUNT)
@options.existing_db_option
@options.output_options
def command(attempt: int, db: Path | None, output: Output) -> None:
    """Run one attempt again, with the same seed, artifact and inputs. On the simulator, the result is the same.

    It exits 1 on a hit. The replay is not stored, as it would bias the rates.
    """
    from regress.bisect.git.replay import checkout_of
    from regress.db.database import Database, database_path
    from regress.db.reading import stored_attempt
    from regress.engine.settings import Settings
    from regress.rates.replaying import replay, runner_to_replay
    from regress.reports.attempt import replay_report

    with Database(database_path(db)) as database, database.reading() as connection:
        stored = stored_attempt(connection, attempt)
    with (
        session_with_progress("replay", Settings(runner=runner_to_replay(stored), slots=1)) as session,
        checkout_of(stored.job.request, session.listener.announce),
    ):
        replayed = replay(session, stored)
    output.deliver(replay_report(replayed))

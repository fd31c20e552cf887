from pathlib import Path

import click

from regress.cli import options
from regress.cli.output import Output


@click.command("import")
@click.argument("paths", metavar="FILE...", nargs=-1, required=True, type=click.Path(path_type=Path))
@click.option("--toolchain", "label", metavar="LABEL", help="What the files were made with. Only a label.")
@click.option("--name", help="The case's name in the database. [default: what the files' names start with]")
@options.only_new_option
@options.commit_option
@options.db_option
@options.output_options
def command(
    paths: tuple[Path, ...],
    label: str | None,
    name: str | None,
    only_new: bool,
    commit: str | None,
    db: Path | None,
    output: Output,
) -> None:
    """Store result files and saved logs of past runs, or merge other regress databases.

    Each file is one attempt of one case, and each test in it gets a hit rate. A file that was imported
    before counts once. If any file is refused, nothing is stored.
    """
    from msgspec.structs import replace

    from regress.db.database import database_path
    from regress.history.review import news_of_runs, reviewed
    from regress.importing.storing import import_paths
    from regress.reports.import_ import import_report

    summary = import_paths(paths, database_path(db), label, name, commit)
    summary = replace(summary, rates=summary.rates and reviewed(summary.rates, only_new=only_new))
    news = news_of_runs(database_path(db), summary.merged_runs) if only_new and summary.merged else None
    output.deliver(import_report(summary, news))

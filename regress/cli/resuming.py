"""Completes a command line that has only `--resume`, from the command line of the stored run."""

import os
import shlex
from pathlib import Path

import click

from regress.cli.command_line import Part, find_command, split_options
from regress.cli.values import parse_resume
from regress.db.database import Database, database_path
from regress.engine.resuming import resumable_runs
from regress.errors import InputError
from regress.reports.text import one_line

_FILES = ("db", "markdown", "junit")
_FORMATS = ("as_json", "format_name")
_MAY_CHANGE = {"resume", "slots", "budget", "max_runs", "scheduler", *_FILES, *_FORMATS}


def complete_command_line(root: click.Group, words: list[str]) -> list[str]:
    """Returns the command line to run. If that is a stored one, this also changes to the folder where it started."""
    path, command = find_command(root, words)
    typed = list(split_options(command, words[len(path) :]))
    values = {part.name: part.words[-1] for part in typed}
    if "resume" not in values:
        return words
    if not values.keys() <= _MAY_CHANGE:
        return path + [word for part in typed for word in part.words]
    database = database_path(values.get("db"))
    number, stored, folder = _stored_command(database, path, values["resume"])
    typed = [part for part in typed if part.name not in ("resume", "db")]
    typed += [Part("resume", ["--resume", str(number)]), Part("db", ["--db", str(database)])]
    click.echo(one_line(f"Run {number} was started in {folder} as: regress {shlex.join(stored)}"), err=True)
    if folder != os.getcwd():
        typed = [_absolute(part) for part in typed]
        _change_folder(folder, number)
    path, command = find_command(root, stored)
    replaced = {*values, "db", *_FORMATS}  # The stored run's choice of what to print is not repeated.
    kept = [
        part
        for part in split_options(command, stored[len(path) :])
        if part.name not in replaced and not (part.name in _FILES and part.words[-1] == "-")
    ]
    return path + [word for part in [*typed, *kept] for word in part.words]


def _stored_command(path: Path, command: list[str], resume: str) -> tuple[int, list[str], str]:
    with Database(path) as database, database.reading() as connection:
        runs = resumable_runs(connection, command[0], parse_resume(resume))
    for run in runs:
        if run.argv[: len(command)] == command:
            return run.id, run.argv, run.cwd
    raise InputError(
        f"run {runs[0].id} was not started as `regress {' '.join(command)}`; give the whole command beside --resume"
    )


def _absolute(part: Part) -> Part:
    is_file = part.name in _FILES and part.words[-1] != "-"
    return Part(part.name, [part.words[0], os.path.abspath(part.words[-1])]) if is_file else part


def _change_folder(folder: str, run: int) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise InputError(
            f"run {run} cannot be resumed in {folder}: {error.strerror}; put it back, or start afresh without --resume"
        ) from error
    os.environ["PWD"] = folder

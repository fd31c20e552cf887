"""`--resume` typed alone: the rest of the command line is the stored run's."""

import os
import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import click

from regress.db.database import Database, database_path
from regress.engine.resuming import resumable_runs
from regress.engine.settings import LATEST_RUN
from regress.errors import InputError
from regress.reports.text import one_line

_FILES = ("db", "markdown", "junit")
_FORMATS = ("as_json", "format_name")
_MAY_CHANGE = {"resume", "slots", "budget", "max_runs", "scheduler", *_FILES, *_FORMATS}


class _Part(NamedTuple):
    """An option with its values, or arguments, whose `name` is None."""

    name: str | None
    words: list[str]


def completed(root: click.Group, words: list[str]) -> list[str]:
    """The command line to run. Where that is a stored one, the working folder becomes its own."""
    path, command = _command_of(root, words)
    typed = list(_parts(command, words[len(path) :]))
    values = {part.name: part.words[-1] for part in typed}
    if "resume" not in values:
        return words
    if not values.keys() <= _MAY_CHANGE:
        return path + [word for part in typed for word in part.words]
    database = database_path(values.get("db"))
    number, stored, folder = _stored_command(database, path, values["resume"])
    typed = [part for part in typed if part.name not in ("resume", "db")]
    typed += [_Part("resume", ["--resume", str(number)]), _Part("db", ["--db", str(database)])]
    click.echo(one_line(f"Run {number} was started in {folder} as: regress {shlex.join(stored)}"), err=True)
    if folder != os.getcwd():
        typed = [_absolute(part) for part in typed]
        _enter(folder, number)
    path, command = _command_of(root, stored)
    replaced = {*values, "db", *_FORMATS}  # What is printed is for whoever asks now.
    kept = [
        part
        for part in _parts(command, stored[len(path) :])
        if part.name not in replaced and not (part.name in _FILES and part.words[-1] == "-")
    ]
    return path + [word for part in [*typed, *kept] for word in part.words]


def _stored_command(path: Path, command: list[str], resume: str) -> tuple[int, list[str], str]:
    with Database(path) as database, database.reading() as connection:
        runs = resumable_runs(connection, command[0], resume)
    for run in runs:
        if run.argv[: len(command)] == command:
            return run.id, run.argv, run.cwd
    raise InputError(
        f"run {runs[0].id} was not started as `regress {' '.join(command)}`; give the whole command beside --resume"
    )


def _absolute(part: _Part) -> _Part:
    is_file = part.name in _FILES and part.words[-1] != "-"
    return _Part(part.name, [part.words[0], os.path.abspath(part.words[-1])]) if is_file else part


def _enter(folder: str, run: int) -> None:
    try:
        os.chdir(folder)
    except OSError as error:
        raise InputError(
            f"run {run} cannot be resumed in {folder}: {error.strerror}; put it back, or start afresh without --resume"
        ) from error
    os.environ["PWD"] = folder


def _command_of(root: click.Group, words: list[str]) -> tuple[list[str], click.Command]:
    """The leading words that name a command. A group named alone is read as its first command would be."""
    command: click.Command = root
    depth = 0
    while isinstance(command, click.Group):
        context = click.Context(command)
        names = command.list_commands(context)
        if is_named := depth < len(words) and words[depth] in names:
            depth += 1
        if not is_named and command is root:
            break
        command = command.get_command(context, words[depth - 1] if is_named else names[0]) or click.Command(None)
    return words[:depth], command


def _parts(command: click.Command, words: list[str]) -> Iterator[_Part]:
    """Only a number after `--resume` is its value, so that a suite may follow it."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    by_flag = {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    rest = list(words)
    while rest:
        word = rest.pop(0)
        flag, _, attached = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if (option := by_flag.get(flag)) is None:
            if word == "--" or not command.context_settings.get("allow_interspersed_args", True):
                yield _Part(None, [word, *rest])
                return
            yield _Part(None, [word])
        elif word != flag:
            yield _Part(option.name, [word] if option.is_flag else [flag, attached])
        elif option.name == "resume":
            is_numbered = bool(rest) and (rest[0].isdigit() or rest[0] == LATEST_RUN)
            yield _Part("resume", [flag, rest.pop(0) if is_numbered else LATEST_RUN])
        else:
            count = 0 if option.is_flag else option.nargs
            yield _Part(option.name if len(rest) >= count else None, [flag, *rest[:count]])
            del rest[:count]

"""Splits a command line where click's parser cannot: it stops at the first mistake, and it drops `--`."""

from collections.abc import Iterator
from typing import NamedTuple

import click

from regress.cli.values import LATEST

_AFTER_DASHES = "regress.after_dashes"  # A key in click's `Context.meta`.


class CommandAfterDashes(click.Command):
    """A command with arguments of its own, which also takes a user's command after `--`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        ctx.meta[_AFTER_DASHES] = tuple(args[at + 1 :])
        return super().parse_args(ctx, args[:at])


def words_after_dashes() -> tuple[str, ...]:
    return tuple(click.get_current_context().meta.get(_AFTER_DASHES, ()))


class Part(NamedTuple):
    """An option with its values. For positional arguments, `name` is None."""

    name: str | None
    words: list[str]


def find_command(root: click.Group, words: list[str]) -> tuple[list[str], click.Command]:
    """Returns the leading words that name a command, and that command. A group named alone stands for its first."""
    command: click.Command = root
    depth = 0
    while isinstance(command, click.Group):
        context = click.Context(command)
        names = command.list_commands(context)
        name = names[0]
        if depth < len(words) and words[depth] in names:
            name = words[depth]
            depth += 1
        elif command is root:
            break
        command = command.get_command(context, name) or click.Command(None)
    return words[:depth], command


def split_options(command: click.Command, words: list[str]) -> Iterator[Part]:
    """Only a number after `--resume` is its value, so that a suite may follow it."""
    options = [each for each in command.params if isinstance(each, click.Option)]
    by_flag = {flag: option for option in options for flag in (*option.opts, *option.secondary_opts)}
    rest = list(words)
    while rest:
        word = rest.pop(0)
        flag, _, attached = word.partition("=") if word.startswith("--") else (word[:2], "", word[2:])
        if (option := by_flag.get(flag)) is None:
            if word == "--" or not command.context_settings.get("allow_interspersed_args", True):
                yield Part(None, [word, *rest])
                return
            yield Part(None, [word])
        elif word != flag:
            yield Part(option.name, [word] if option.is_flag else [flag, attached])
        elif option.name == "resume":
            is_numbered = bool(rest) and (rest[0].isdigit() or rest[0] == LATEST)
            yield Part("resume", [flag, rest.pop(0) if is_numbered else LATEST])
        else:
            count = 0 if option.is_flag else option.nargs
            yield Part(option.name if len(rest) >= count else None, [flag, *rest[:count]])
            del rest[:count]

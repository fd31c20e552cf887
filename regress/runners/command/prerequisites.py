"""What a command needs before it is worth starting: its folder, its program, and what the suite lists."""

import os
import re
import unicodedata
from string import Template

from regress.errors import InputError
from regress.model import Command, Needs
from regress.outputs.capture import run_child
from regress.outputs.invocation import simple_commands
from regress.processes import find_program

SHELL = "/bin/sh"
_SHELL_SECONDS = 30.0  # Enough for a syntax check on a busy machine.
_PLAIN_WORD = re.compile(r"[^$`*?\[\]{}<>~!\\=]+")
_QUOTED = re.compile(r"""\\.|'[^']*'|"(?:\\.|[^"\\])*"|(?<!\S)#[^\n]*""", re.DOTALL)
# Web pages and word processors turn spaces, quotes and the dashes of options into these characters.
_TYPESET = re.compile("[\u00a0\u202f\u200b\u201c\u201d]|(?<!\\S)[\u2018\u2013\u2014]")


def unmet_needs(needs: Needs, cwd: str, env: dict[str, str]) -> str | None:
    """A sentence that says what is needed, if anything is missing."""
    templates = [Template(path) for path in needs.files]
    names = dict.fromkeys([*needs.env, *(name for path in templates for name in path.get_identifiers())])
    missing = [f"${name} to be set" for name in names if not env.get(name)]
    if not missing:
        paths = [os.path.join(cwd, os.path.expanduser(path.safe_substitute(env))) for path in templates]
        missing = [path for path in paths if not os.path.exists(path)]
    if not missing:
        return None
    return f"needs {' and '.join(missing)}" + (f": {needs.hint}" if needs.hint else "")


def check_command(command: Command, launcher: tuple[str, ...], env: dict[str, str]) -> None:
    """Raises `InputError` for a command that cannot start. It allows for programs that a build step will make."""
    if not os.path.isdir(command.cwd):
        raise InputError(f"the folder {command.cwd} does not exist")
    if not (command.line.strip() if isinstance(command.line, str) else command.line):
        raise InputError("the command is empty")
    if launcher:  # It may run the command on another host, or in a container.
        _check_program("launcher", launcher[0], command.cwd, env)
    if isinstance(command.line, str):
        _check_typesetting(command.line)
        _check_syntax(command.line, env)
    if launcher or command.build is not None or command.program:
        return
    if not isinstance(command.line, str):
        _check_program("program", command.line[0], command.cwd, env)
    elif (word := _first_word(command.line, env)) and ("/" in word or not _shell_knows(word, command.cwd, env)):
        _check_program("program", word, command.cwd, env)


def _check_program(role: str, name: str, cwd: str, env: dict[str, str]) -> None:
    if find_program(name, env.get("PATH"), cwd):
        return
    path = os.path.normpath(os.path.join(cwd, name))
    if "/" in name and os.path.isfile(path):
        raise InputError(f"the {role} {path} is not executable; run chmod +x on it")
    if "/" in name:
        raise InputError(f"the {role} {name} was not found in {cwd}; build it, or correct the path")
    fix = f"write ./{name} for the one in {cwd}" if os.path.isfile(path) else "install it, or give its path"
    raise InputError(f"the {role} {name!r} was not found on PATH; {fix}")


def _check_typesetting(line: str) -> None:
    """The program would refuse such an argument, which would count as a hit every time."""
    if found := _TYPESET.search(_QUOTED.sub("_", line)):
        raise InputError(
            f"the command has a typeset character ({unicodedata.name(found[0]).lower()}), as text copied from a web "
            "page may; type it again, or put it in quotes if it is meant"
        )


def _check_syntax(line: str, env: dict[str, str]) -> None:
    """A shell exits 2 on a syntax error, which would count as a hit every time."""
    if not re.search(r"""[;&|()<>{}'"`\n]|^\s*(if|for|while|until|case)\b""", line):
        return
    ending = run_child([SHELL, "-n", "-c", line], env, _SHELL_SECONDS)
    if ending.status:
        raise InputError(f"sh cannot read the command: {ending.output.strip()}")


def _first_word(line: str, env: dict[str, str]) -> str | None:
    """The program that a shell string starts with, where that can be told without running it."""
    first_line = line.strip().partition("\n")[0]
    if re.match(r"\w+=|[^\s;&|]*\s*\(", first_line) or "||" in first_line:
        return None
    words = simple_commands(first_line)[0]
    word = Template(words[0]).safe_substitute(env) if words else ""
    is_split = bool(words) and "$" in words[0] and " " in word
    return word if _PLAIN_WORD.fullmatch(word) and not word.isdigit() and not is_split else None


def _shell_knows(word: str, cwd: str, env: dict[str, str]) -> bool:
    """Whether the word is a program, a builtin or a keyword."""
    if find_program(word, env.get("PATH"), cwd):
        return True
    return run_child([SHELL, "-c", 'command -v -- "$0"', word], env, _SHELL_SECONDS).status == 0

"""A command as it is about to run, and the few safe changes that readers make to it."""

import re
import shlex
from itertools import dropwhile
from pathlib import PurePath

from msgspec.structs import replace

from regress.model import Record

_ASSIGNMENT = re.compile(r"\w+=")
_SEPARATOR = re.compile(r"[;&|()]+")


class Invocation(Record):
    line: str | tuple[str, ...]  # A string goes to sh.
    env: dict[str, str]  # The whole environment.

    def mentions(self, pattern: str) -> bool:
        return bool(re.search(pattern, self.line if isinstance(self.line, str) else " ".join(self.line)))

    def with_env(self, **variables: str) -> "Invocation":
        return replace(self, env=self.env | variables)

    def with_arguments(self, *words: str) -> "Invocation":
        """Appends arguments to the last command of the line."""
        if isinstance(self.line, str):
            return replace(self, line=f"{self.line.rstrip()} {shlex.join(words)}")
        return replace(self, line=(*self.line, *words))

    @property
    def last_command(self) -> list[str]:
        """The words of the command that ends the line. Empty where the shell's syntax leaves doubt."""
        if not isinstance(self.line, str):
            return list(self.line)
        return [] if re.search(r"[\n#`]", self.line.strip()) else simple_commands(self.line)[-1]

    @property
    def last_program(self) -> str:
        return PurePath(words[0]).name if (words := self.last_command) else ""


def simple_commands(line: str) -> list[list[str]]:
    """The words of each command in one line of shell, without the assignments before them."""
    lexer = shlex.shlex(line, posix=True, punctuation_chars=True)
    lexer.whitespace_split = True
    commands: list[list[str]] = [[]]
    try:
        for word in lexer:
            if _SEPARATOR.fullmatch(word):
                commands.append([])
            else:
                commands[-1].append(word)
    except ValueError:
        return [[]]
    return [list(dropwhile(_ASSIGNMENT.match, words)) for words in commands]

"""`{{ ... }}` in a suite: sandboxed Jinja expressions over the params."""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any

from regress.errors import InputError, suggestion
from regress.model import Param

Params = Mapping[str, Param]
Filler = Callable[[Params], Any]

_EXPRESSION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_SHELL_KEYS = ("command", "build")
_MAX_EXPRESSIONS = 200  # In one string.
_QUOTED_CHARACTERS = 200


def spelled(value: Any) -> str:
    """The value as text. Booleans are written in lower case, as in TOML and C++."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def filler(value: Any, key: str = "") -> Filler | None:
    """A function that fills in `value` for given params, or None where there is nothing to fill in."""
    if isinstance(value, str):
        # FileCheck uses double braces for regular expressions.
        if "{{" not in value or (key == "filecheck" and is_filecheck_text(value)):
            return None
        return _string_filler(value, shell=key in _SHELL_KEYS)
    if isinstance(value, list):
        items = [(filler(item), item) for item in value]
        if any(fill for fill, _ in items):
            return lambda params: [fill(params) if fill else item for fill, item in items]
    if isinstance(value, dict):
        fillers = {name: fill for name, item in value.items() if (fill := filler(item, name))}
        if fillers:
            return lambda params: value | {name: fill(params) for name, fill in fillers.items()}
    return None


def is_filecheck_text(value: str) -> bool:
    return re.search(r"CHECK[\w-]*:", value) is not None


@lru_cache(maxsize=4096)
def _string_filler(text: str, shell: bool) -> Filler:
    if text.count("{{") > _MAX_EXPRESSIONS:
        raise InputError(f"one string has more expressions than the limit of {_MAX_EXPRESSIONS}")
    pieces = _EXPRESSION.split(text)
    literals, expressions = pieces[::2], [source.strip() for source in pieces[1::2]]
    if any("{{" in literal for literal in literals):
        raise InputError(f"{text!r} opens a '{{{{' that it never closes; write {{{{ '{{{{' }}}} for the braces")
    quotes = [_open_quote("".join(literals[: index + 1])) if shell else None for index in range(len(expressions))]
    is_whole = literals == ["", ""]

    def fill(params: Params) -> Any:
        values = [_evaluate(expression, params) for expression in expressions]
        if is_whole and not (shell and isinstance(values[0], str)):
            return values[0]
        words = [
            spelled(value) if quote is None else f"{quote}{shlex.quote(spelled(value))}{quote}"
            for value, quote in zip(values, quotes, strict=True)
        ]
        return "".join(literal + word for literal, word in zip(literals, [*words, ""], strict=True))

    return fill


def _open_quote(prefix: str) -> str:
    """The quote that is open at the end of a shell line. The caller closes it before a value and reopens it after."""
    rest = re.sub(r"""^(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""", "", prefix, flags=re.DOTALL)
    return rest[:1] if rest[:1] in "'\"" else ""


def _evaluate(source: str, params: Params) -> Any:
    if source in params:  # Most expressions are a bare name, and need not wait for Jinja's import.
        return params[source]
    from regress.suite.expressions import evaluate

    try:
        return evaluate(source, params)
    except Exception as error:
        unknown = re.fullmatch(r"'(\w+)' is undefined", str(error))
        fault = f"there is no param {unknown[1]!r}; {suggestion(unknown[1], params)}" if unknown else error
        raise InputError(f"in {{{{ {source[:_QUOTED_CHARACTERS]} }}}}: {fault}") from error

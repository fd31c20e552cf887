"""`{{ ... }}` in a suite: sandboxed Jinja expressions over the params."""

import re
import shlex
from collections.abc import Callable, Mapping
from functools import cache, lru_cache
from typing import Any

from regress.errors import InputError, suggestion
from regress.model import Param

Params = Mapping[str, Param]
Filler = Callable[[Params], Any]

_EXPRESSION = re.compile(r"\{\{(.*?)\}\}", re.DOTALL)
_SHELL_KEYS = ("command", "build")
_MAX_GROWTH = 100_000  # In items or bits: `'a' * 10**12` must be an error, not a hang.


def spelled(value: Any) -> str:
    """Booleans as TOML and C++ spell them."""
    return str(value).lower() if isinstance(value, bool) else str(value)


def filler(value: Any, key: str = "") -> Filler | None:
    """A function that fills in `value` for given params, or None where there is nothing to fill in."""
    if isinstance(value, str):
        # FileCheck has a use of its own for double braces.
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
    pieces = _EXPRESSION.split(text)
    literals, expressions = pieces[::2], [_compiled(source.strip()) for source in pieces[1::2]]
    if any("{{" in literal for literal in literals):
        raise InputError(f"{text!r} opens a '{{{{' that it never closes; write {{{{ '{{{{' }}}} for the braces")
    quotes = [_open_quote("".join(literals[: index + 1])) if shell else None for index in range(len(expressions))]
    is_whole = literals == ["", ""]

    def fill(params: Params) -> Any:
        values = [expression(params) for expression in expressions]
        if is_whole and not (shell and isinstance(values[0], str)):
            return values[0]
        words = [
            spelled(value) if quote is None else f"{quote}{shlex.quote(spelled(value))}{quote}"
            for value, quote in zip(values, quotes, strict=True)
        ]
        return "".join(literal + word for literal, word in zip(literals, [*words, ""], strict=True))

    return fill


def _open_quote(prefix: str) -> str:
    """The quote that is open at the end of a shell line. It is closed around a value, which brings its own."""
    rest = re.sub(r"""^(?:[^'"\\]|\\.|'[^']*'|"(?:[^"\\]|\\.)*")*""", "", prefix, flags=re.DOTALL)
    return rest[:1] if rest[:1] in "'\"" else ""


@lru_cache(maxsize=4096)
def _compiled(source: str) -> Filler:
    def evaluate(params: Params) -> Any:
        if source in params:  # Most are a bare name, and need no Jinja.
            return params[source]
        try:
            return _defined(_jinja(source)(params))
        except Exception as error:
            unknown = re.fullmatch(r"'(\w+)' is undefined", str(error))
            fault = f"there is no param {unknown[1]!r}; {suggestion(unknown[1], params)}" if unknown else error
            raise InputError(f"in {{{{ {source} }}}}: {fault}") from error

    return evaluate


def _defined(value: Any) -> Any:
    if isinstance(value, list | tuple):
        return [_defined(item) for item in value]
    if not isinstance(value, str | int | float | dict):
        raise TypeError(f"it gives {value}, which is no TOML value")  # An undefined name raises as it is printed.
    return value


@lru_cache(maxsize=4096)
def _jinja(source: str) -> Any:
    return _sandbox().compile_expression(source, undefined_to_none=False)


@cache
def _sandbox() -> Any:
    from jinja2 import StrictUndefined
    from jinja2.sandbox import SandboxedEnvironment

    class WithoutGlobals(SandboxedEnvironment):
        def make_globals(self, d: Any) -> dict[str, Any]:
            return {}  # Jinja's own is a ChainMap, which is slow to copy for each evaluation.

    sandbox = WithoutGlobals(undefined=StrictUndefined)
    sandbox.intercepted_binops = frozenset({"*", "**"})
    sandbox.binop_table = {"*": _product, "**": _power}
    return sandbox


def _product(left: Any, right: Any) -> Any:
    for sequence, times in ((left, right), (right, left)):
        if isinstance(sequence, str | list | tuple) and len(sequence) * times > _MAX_GROWTH:
            raise OverflowError(f"the result is longer than the limit of {_MAX_GROWTH:,}")
    return left * right


def _power(base: Any, exponent: Any) -> Any:
    if isinstance(base, int) and base.bit_length() * exponent > _MAX_GROWTH:
        raise OverflowError(f"the result is longer than the limit of {_MAX_GROWTH:,} bits")
    return base**exponent
